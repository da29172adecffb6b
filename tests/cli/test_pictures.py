"""PNG files as the inputs of a plain tensor, without Pillow or coremltools."""

import io
import struct
import zlib

import numpy as np
import pytest

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 11, 3), np.uint8)
ADAM7 = [
    (0, 8, 0, 8),
    (0, 8, 4, 8),
    (4, 8, 0, 4),
    (0, 4, 2, 4),
    (2, 4, 0, 2),
    (0, 2, 1, 2),
    (1, 2, 0, 1),
]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(pixels, interlaced=False, size=None):
    height, width = size or pixels.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, 2, 0, 0, interlaced)
    passes = (
        [pixels[y::down, x::across] for y, down, x, across in ADAM7] if interlaced else [pixels]
    )
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part)
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


@pytest.fixture
def show(anekit, tmp_path):
    """Runs a program that returns its input."""

    def run(data, *flags, shape=(1, 3, 9, 11)):
        tensor = f"tensor<fp32, {list(shape)}>"
        (tmp_path / "same.mil").write_text(
            f"program(1.3) {{ func main<ios18>({tensor} x) {{"
            f" {tensor} y = identity(x = x); }} -> (y); }}"
        )
        (tmp_path / "a.png").write_bytes(data)
        result = anekit("run", "same.mil", "-i", "a.png", "-o", "out", *flags, cwd=tmp_path)
        return result, np.load(tmp_path / "out/y.npy") if result.returncode == 0 else None

    return run


@pytest.mark.parametrize(
    "data",
    [png(PIXELS), png(PIXELS, interlaced=True), png((PIXELS * np.uint16(257)).astype(">u2"))],
    ids=["plain", "interlaced", "16-bit"],
)
def test_kinds_of_png(show, data):
    _, found = show(data, "--normalize", "none")
    np.testing.assert_array_equal(found[0], PIXELS.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("form", "mean", "spread"),
    [
        ("Unit", 0, 1),
        ("signed", 0.5, 0.5),
        ("imagenet", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ("0.1,0.2,0.3/2", [0.1, 0.2, 0.3], 2),
    ],
)
def test_normalizing_with_the_channels_last(show, form, mean, spread):
    _, found = show(png(PIXELS), "--normalize", form, shape=(1, 9, 11, 3))
    np.testing.assert_allclose(found[0], (PIXELS / 255 - mean) / spread, atol=1e-6)


def test_shrinking_to_one_pixel_averages(show):
    halves = np.repeat(np.uint8([[[10] * 3, [30] * 3]]), 4, axis=0)
    result, found = show(png(halves), "--normalize", "none", shape=(1, 3, 1, 1))
    assert found.ravel().tolist() == [20] * 3 and "2 x 4 pixels" in result.stderr


def flip_a_bit(data):
    return data[:60] + bytes([data[60] ^ 1]) + data[61:]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (png(PIXELS)[:-40], "ends too soon"),
        (flip_a_bit(png(PIXELS)), "damaged"),
        (png(PIXELS, size=(20, 11)), "damaged"),
        (png(PIXELS, size=(900000, 900000)), "limit"),
        (b"\xff\xd8\xff\xe0\x00\x10JFIF", "JPEG is damaged"),
        (b"\0\0\0\x18ftypheic" + bytes(20), "HEIC"),
    ],
    ids=["cut", "flipped", "short", "huge", "jpeg", "heic"],
)
def test_bad_pictures_are_refused(show, data, words):
    result, _ = show(data, "--normalize", "none")
    assert result.returncode == 1 and "a.png" in result.stderr and words in result.stderr


def test_a_tensor_is_not_guessed_at(show):
    result, _ = show(png(PIXELS))
    assert result.returncode == 1 and "--normalize" in result.stderr
    result, _ = show(png(PIXELS), "--normalize", "unit", shape=(2, 80, 30))
    assert result.returncode == 1 and "2x80x30" in result.stderr
    for flags in [("--normalize", "1,2/3"), ("--normalize", "0/0"), ("--resize", "pad")]:
        assert show(png(PIXELS), *flags)[0].returncode == 2


def test_an_array_is_not_normalized_and_a_note_says_so(show):
    array, file = PIXELS.transpose(2, 0, 1)[None], io.BytesIO()
    np.save(file, array)
    result, found = show(file.getvalue(), "--normalize", "unit")
    np.testing.assert_array_equal(found, array)
    assert "--normalize is not applied" in result.stderr
    assert "not applied" not in show(png(PIXELS), "--normalize", "unit")[0].stderr
