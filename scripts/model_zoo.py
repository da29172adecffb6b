"""Real models for the conformance tests and the benchmarks, converted on demand and kept on disk.

    package("resnet18", "fp16")   the .mlpackage that coremltools makes of it
    onnx("resnet18")              the same fp32 model, for ONNX Runtime
    input_files("resnet18")       a folder of NAME.npy; inputs() loads them
    expected("resnet18")          PyTorch's outputs for those inputs

A compressed form, such as "resnet18-int4", is an fp16 package, and its expected outputs come from
PyTorch with the same decompressed weights. PyTorch and coremltools are imported only to fill the
cache. As a script, this converts the models that it is given, or all of them.
"""

import fcntl
import hashlib
import inspect
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# The cache's key has a model's own function in it. Raise this after changing a shared one.
REVISION = 1
PRECISIONS = ("fp32", "fp16")
TEXT = (
    "The harbour was quiet when the ferry came in, an hour late and low in the water. Two gulls "
    "stood on the rail. Nobody on the pier had expected snow in April, least of all the baker, who "
    "had 240 loaves to deliver before noon and a van that would not start. Was it worth the trip?"
)


@dataclass(frozen=True)
class Network:
    """A torch module in eval mode that takes `inputs` in order and returns a tensor per output."""

    module: Any
    inputs: Arrays
    outputs: tuple[str, ...]


def picture(size: int, seed: int = 0) -> NDArray[np.float32]:
    """1x3xSxS of unit variance, with a photograph's 1/f spectrum and correlated colours."""
    random = np.random.default_rng(seed)
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size)))
    frequency[0, 0] = np.inf
    planes = np.fft.ifft2(np.fft.fft2(random.normal(size=(4, size, size))) / frequency).real
    colours = planes[0] + 0.5 * planes[1:]
    return np.asarray(np.clip(colours / colours.std(), -2.1, 2.6)[None], np.float32)


def voice(seconds: int, rate: int) -> NDArray[np.float32]:
    """Syllables of a gliding harmonic tone over faint noise."""
    time = np.arange(seconds * rate) / rate
    phase = 2 * np.pi * np.cumsum(140 + 40 * np.sin(2.3 * time)) / rate
    tone = sum(np.sin(k * phase) * (1 + np.sin(k + 5 * time)) / k for k in range(1, 20))
    noise = np.random.default_rng(0).normal(0, 0.003, time.size)
    return np.asarray(0.1 * tone * np.maximum(np.sin(11 * time), 0) + noise, np.float32)


def wrap(model: Any, forward: Callable[..., Any]) -> Any:
    """A module with the model's weights that computes `forward`."""
    import torch

    module = type("Wrapped", (torch.nn.Module,), {"forward": staticmethod(forward)})()
    module.model = model
    return module.eval()


def settle(model: Any, size: int) -> Any:
    """Gives a seeded model the batch-norm statistics of real activations, as training would."""
    import torch

    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.reset_running_stats()
            torch.nn.init.uniform_(layer.weight, 0.4, 0.8)
            torch.nn.init.normal_(layer.bias, 0.5, 0.3)
    with torch.no_grad():
        model.train()(torch.from_numpy(np.concatenate([picture(size, s) for s in (1, 2, 3, 4)])))
    return model.eval()


def resnet(depth: int) -> Network:
    import timm
    from torch.fx.experimental.optimization import fuse

    # Batch norm is folded here, as every converter does, so that the weights are the package's.
    model = fuse(timm.create_model(f"resnet{depth}.a1_in1k", pretrained=True).eval())
    return Network(model, {"image": picture(224)}, ("logits",))


def resnet18() -> Network:
    return resnet(18)


def resnet50() -> Network:
    return resnet(50)


def mobilenetv3() -> Network:
    import timm

    model = settle(timm.create_model("mobilenetv3_large_100"), 128)
    return Network(model, {"image": picture(224)}, ("logits",))


def unet() -> Network:
    import torch
    from torch import nn

    def stage(before: int, after: int) -> Any:
        layers = []
        for channels in (before, after):
            layers += [nn.Conv2d(channels, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
        return nn.Sequential(*layers)

    widths = [32, 64, 128, 256]
    down = nn.ModuleList(map(stage, [3, *widths], widths))
    grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in widths[-2::-1])
    up = nn.ModuleList(stage(2 * w, w) for w in widths[-2::-1])
    head = nn.Conv2d(widths[0], 4, 1)

    def forward(x: Any) -> Any:
        skips = []
        for layer in down[:-1]:
            skips.append(layer(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = down[-1](x)
        for enlarge, layer in zip(grow, up, strict=True):
            x = layer(torch.cat([skips.pop(), enlarge(x)], 1))
        return head(x)

    model = wrap(nn.ModuleList([down, grow, up, head]), forward)
    return Network(settle(model, 64), {"image": picture(128)}, ("mask",))


def vit() -> Network:
    from transformers import ViTForImageClassification

    model = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Network(
        wrap(model, lambda x: model(x).logits), {"image": picture(224) / 2.6}, ("logits",)
    )


def tokens(repository: str) -> Arrays:
    """About half of the 128 positions are padding, so the mask matters."""
    from transformers import AutoTokenizer

    batch = AutoTokenizer.from_pretrained(repository)([TEXT], padding="max_length", max_length=128)
    return {name: np.array(batch[name], np.int32) for name in ("input_ids", "attention_mask")}


def minilm() -> Network:
    import torch
    from transformers import AutoModel

    repository = "sentence-transformers/all-MiniLM-L6-v2"
    model = AutoModel.from_pretrained(repository, add_pooling_layer=False)

    def forward(ids: Any, mask: Any) -> Any:
        hidden = model(ids, mask).last_hidden_state
        weights = mask.unsqueeze(-1).float()
        mean = (hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return torch.nn.functional.normalize(mean, dim=1)

    return Network(wrap(model, forward), tokens(repository), ("embedding",))


def distilbert() -> Network:
    from transformers import AutoModel

    repository = "distilbert/distilbert-base-uncased"
    model = AutoModel.from_pretrained(repository)
    module = wrap(model, lambda ids, mask: model(ids, mask).last_hidden_state)
    return Network(module, tokens(repository), ("hidden",))


def whisper() -> Network:
    from transformers import WhisperFeatureExtractor, WhisperModel

    repository = "openai/whisper-tiny"
    model = WhisperModel.from_pretrained(repository).encoder
    extract = WhisperFeatureExtractor.from_pretrained(repository)
    mel = extract(voice(12, 16000), sampling_rate=16000, return_tensors="np").input_features
    return Network(wrap(model, lambda x: model(x).last_hidden_state), {"mel": mel}, ("hidden",))


# Each model's function and deployment target, smallest first. From iOS 18 attention is one op.
RECIPES: dict[str, tuple[Callable[[], Network], str]] = {
    "resnet18": (resnet18, "iOS15"),
    "minilm": (minilm, "iOS17"),
    "mobilenetv3": (mobilenetv3, "iOS16"),
    "unet": (unet, "iOS17"),
    "whisper": (whisper, "iOS18"),
    "resnet50": (resnet50, "iOS17"),
    "distilbert": (distilbert, "iOS18"),
    "vit": (vit, "iOS18"),
}
# The palette and int8 have their ios16 encodings in one model and their ios18 ones in the other.
COMPRESSED = {
    "resnet18-palette": "iOS16",
    "resnet18-int8": "iOS16",
    "resnet18-int4": "iOS18",
    "minilm-palette": "iOS18",
    "minilm-int8": "iOS18",
    "minilm-int4": "iOS18",
}
MODELS = tuple(RECIPES)


def base_of(name: str) -> str:
    return name.partition("-")[0]


def network(name: str) -> Network:
    import torch

    torch.manual_seed(0)
    return RECIPES[base_of(name)][0]()


def evaluate(net: Network) -> Arrays:
    import torch

    with torch.no_grad():
        results = net.module(*map(torch.from_numpy, net.inputs.values()))
    results = results if isinstance(results, tuple | list) else [results]
    return {name: value.numpy() for name, value in zip(net.outputs, results, strict=True)}


def trace(net: Network) -> Any:
    import torch

    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        examples = tuple(map(torch.from_numpy, net.inputs.values()))
        return torch.jit.trace(net.module, examples, check_trace=False)


def convert(net: Network, target: str, precision: str, **options: Any) -> Any:
    """The MLModel that coremltools makes; `options` go to its convert()."""
    import coremltools as ct

    ports = [ct.TensorType(name, x.shape, x.dtype.type) for name, x in net.inputs.items()]
    return ct.convert(
        trace(net),
        outputs=[ct.TensorType(name) for name in net.outputs],
        minimum_deployment_target=ct.target[target],
        compute_precision=ct.precision.FLOAT16 if precision == "fp16" else ct.precision.FLOAT32,
        skip_model_load=True,
        **{"inputs": ports, **options},
    )


def compress(model: Any, form: str) -> Any:
    from coremltools.optimize import coreml as optimize

    apply = optimize.linear_quantize_weights
    if form == "palette":
        apply, config = optimize.palettize_weights, optimize.OpPalettizerConfig("uniform", nbits=6)
    elif form == "int8":
        config = optimize.OpLinearQuantizerConfig("linear", dtype="int8")
    else:
        config = optimize.OpLinearQuantizerConfig(dtype="int4", granularity="per_block")
    by_op = dict.fromkeys(("conv", "linear", "gather"), config)
    return apply(model, optimize.OptimizationConfig(op_type_configs=by_op))


def adopt_weights(net: Network, compressed: Any) -> None:
    """Replaces each matrix and kernel by the nearest of the package's decompressed weights."""
    from coremltools.optimize import coreml as optimize

    stored = optimize.get_weights_metadata(optimize.decompress_weights(compressed)).values()
    for parameter in net.module.parameters():
        own = parameter.detach().numpy()
        alike = [w.val for w in stored if own.ndim > 1 and w.val.shape == own.shape]
        if alike:
            own[...] = min(alike, key=lambda values: float(np.linalg.norm(values - own)))


def cached(name: str, part: str, make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills, once for all processes and checkouts."""
    build, target = RECIPES[base_of(name)]
    versions = [version(tool) for tool in ("torch", "coremltools", "transformers", "timm")]
    recipe = repr((REVISION, inspect.getsource(build), COMPRESSED.get(name, target), versions))
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    tools = Path(os.environ.get("ANEKIT_TOOLS_DIR") or caches / "anekit-dev")
    folder = tools / "models" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}" / part
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            make(draft)
            draft.rename(folder)
    return folder


def save_arrays(folder: Path, arrays: Arrays) -> None:
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def load_arrays(folder: Path) -> Arrays:
    return {file.stem: np.load(file) for file in sorted(folder.glob("*.npy"))}


def example(name: str) -> Path:
    """A folder with inputs/ and expected/, and for a compressed form its package."""

    def make(folder: Path) -> None:
        net = network(name)
        if name in COMPRESSED:
            model = compress(convert(net, COMPRESSED[name], "fp16"), name.partition("-")[2])
            model.save(str(folder / f"{name}.mlpackage"))
            adopt_weights(net, model)
        save_arrays(folder / "inputs", net.inputs)
        save_arrays(folder / "expected", evaluate(net))

    return cached(name, "example", make)


def input_files(name: str) -> Path:
    return example(name) / "inputs"


def inputs(name: str) -> Arrays:
    return load_arrays(input_files(name))


def expected(name: str) -> Arrays:
    return load_arrays(example(name) / "expected")


def package(name: str, precision: str = "fp16") -> Path:
    """Its inputs are fp32 or int32 in either precision."""
    if precision not in (("fp16",) if name in COMPRESSED else PRECISIONS):
        raise ValueError(f"{name} has no {precision} package")

    def make(folder: Path) -> None:
        convert(network(name), RECIPES[name][1], precision).save(str(folder / f"{name}.mlpackage"))

    folder = example(name) if name in COMPRESSED else cached(name, precision, make)
    return folder / f"{name}.mlpackage"


def onnx(name: str) -> Path:
    """It has the package's port names and types."""

    def make(folder: Path) -> None:
        import torch

        net = network(name)
        examples = tuple(map(torch.from_numpy, net.inputs.values()))
        names = {"input_names": list(net.inputs), "output_names": list(net.outputs)}
        torch.onnx.export(net.module, examples, folder / f"{name}.onnx", opset_version=17, **names)

    if name not in RECIPES:
        raise ValueError(f"{name} has no ONNX form")
    return cached(name, "onnx", make) / f"{name}.onnx"


def main(names: list[str]) -> None:
    for name in names or [*MODELS, *COMPRESSED]:
        if name not in RECIPES and name not in COMPRESSED:
            sys.exit(f"no model {name}; there are {', '.join([*MODELS, *COMPRESSED])}")
        print(input_files(name), flush=True)
        if name in RECIPES:
            print(package(name, "fp32"), onnx(name), sep="\n", flush=True)
        print(package(name), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
