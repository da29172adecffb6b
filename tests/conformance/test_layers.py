"""PyTorch layers, converted by coremltools for each deployment target and precision."""

import coremltools as ct
import model_zoo
import numpy as np
import pytest
import torch
from model_harness import SIM, TOLERANCES, error, run
from torch_layers import FAMILIES, Together

TARGETS = sorted({int(target.name[3:]) for target in ct.target if target >= ct.target.iOS15})
DEVICES = {"ref": ("--device", "ref"), "cpu": ("--device", "cpu"), "sim": SIM}


def layers_of(family, ios):
    torch.manual_seed(0)
    return [layer for layer in FAMILIES[family]() if layer.since <= ios]


def network_of(layers):
    module = Together(layers).eval()
    inputs = {f"{one.name}_x{i}": x for one in layers for i, x in enumerate(one.inputs)}
    outputs = tuple(module.by_name(*inputs.values()))
    return model_zoo.Network(module, {name: x.numpy() for name, x in inputs.items()}, outputs)


def faults_in(anekit, folder, layers, ios, precision):
    net, package = network_of(layers), folder / "layers.mlpackage"
    model_zoo.convert(net, f"iOS{ios}", precision).save(str(package))
    model_zoo.save_arrays(folder / "in", net.inputs)
    expected = model_zoo.evaluate(net)
    for device, flags in DEVICES.items():
        _, found = run(anekit, package, folder, "--samples", folder / "in", *flags)
        for name, wanted in expected.items():
            is_exact = np.issubdtype(wanted.dtype, np.integer)
            bound = 0 if is_exact else TOLERANCES["fp16" if device == "sim" else precision]
            if found[name].size != wanted.size:
                yield f"{name} on {device}: the shape is {found[name].shape}, not {wanted.shape}"
            elif not (off := error(found[name], wanted)) <= bound:
                yield f"{name} on {device}: off by {off:.1e}"


def conversions():
    """The quick part has each family once, and each target in both precisions."""
    forms = [(ios, precision) for ios in TARGETS for precision in model_zoo.PRECISIONS]
    for number, family in enumerate(FAMILIES):
        for form in forms:
            is_quick = form == forms[number % len(forms)]
            yield pytest.param(family, *form, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("family", "ios", "precision"), list(conversions()))
def test_layers(anekit, tmp_path, family, ios, precision):
    faults = list(faults_in(anekit, tmp_path, layers_of(family, ios), ios, precision))
    assert not faults, "\n".join(faults)
