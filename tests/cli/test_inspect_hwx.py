"""`inspect` on HWX files: those of the corpus, and the same rearranged as newer compilers do."""

import json
import re
import struct

import pytest

SEGMENT, BINDING, THREAD, IDENTITY, SYMBOLS = 0x19, 0x06, 0x04, 0x08, 0x02
TEXT_OFFSET = 0x4000

# Inputs, the output, the tasks' channels in and out, weight bytes and named tiles.
KNOWN = {
    "concat": ({"input_0": 16384, "input_1": 16}, 16400, [(16384, 16384), (16, 16)], 16384, 0),
    "conv": ({"image": 3}, 3, [(3, 3)], 192, 3),
    "early": ({"image": 3}, 2, [(3, 2)], 128, 2),
    "gemm": ({"image": 512}, 512, [(512, 512)], 2 * 512 * 512, 16),
    "relu": ({"image": 1}, 1, [(1, 1)], 16384, 0),
    "sum": ({"image": 64, "image2": 64}, 64, [(64, 64)], 16384, 0),
}


def word(data, offset):
    return struct.unpack_from("<I", data, offset)[0]


def add(data, offset, amount):
    struct.pack_into("<I", data, offset, word(data, offset) + amount)


class Hwx:
    """A file's load commands, apart from the rest."""

    def __init__(self, corpus, name):
        self.data = bytearray((corpus / f"hwx/h13_{name}.hwx").read_bytes())
        self.commands, offset = [], 32
        for _ in range(word(self.data, 16)):
            self.commands.append(self.data[offset : offset + word(self.data, offset + 4)])
            offset += len(self.commands[-1])

    def find(self, kind, flavour=None):
        found = [each for each in self.commands if word(each, 0) == kind]
        return [each for each in found if flavour in (None, word(each, 8))]

    def text_segment(self):
        return next(each for each in self.find(SEGMENT) if each[8:15] == b"__TEXT\0")

    def save(self, path, shift=0x8000):
        """Puts the old file `shift` bytes into the new one, and corrects every file offset."""
        for segment in self.find(SEGMENT):
            sections = range(72, len(segment), 80)
            for offset in (40, *(start + field for start in sections for field in (48, 56))):
                add(segment, offset, shift if word(segment, offset) else 0)
        for offset in (8, 16):
            add(self.find(SYMBOLS)[0], offset, shift)
        for command in self.commands:
            struct.pack_into("<I", command, 4, len(command))
        commands = b"".join(self.commands)
        head = self.data[:16] + struct.pack("<II", len(self.commands), len(commands))
        body = bytes(32 + word(self.data, 20)) + self.data[32 + word(self.data, 20) :]
        path.write_bytes((head + self.data[24:32] + commands).ljust(shift, b"\0") + body)
        return path


def report_of(anekit, path):
    result = anekit("inspect", path, "--json", check=True)
    assert result.stderr == ""
    return json.loads(result.stdout)


def layouts_in_symbols(data):
    """The compiler repeats each port's layout as text, which anekit does not read."""
    found = {}
    for name, text in re.findall(rb"([\w@]+):t\d+=(ar1[^\0]+)", data):
        axes = re.findall(rb"ar1;0;(\d+);\d+=s(\d+)", text)
        found[name.decode()] = ([int(size) for size, _ in axes], [int(step) for _, step in axes])
    return found


@pytest.mark.parametrize("name", KNOWN)
def test_corpus(anekit, corpus, name):
    inputs, output, tasks, weight_bytes, tile_count = KNOWN[name]
    path = corpus / f"hwx/h13_{name}.hwx"
    report = report_of(anekit, path)
    assert (report["target"], report["compiler"]) == ("h13", "zin_ane_compiler v4.2.1")
    assert report["verified"] and "--fl2-cache-mode=resident" in report["options"]
    *ins, out = ports = report["ports"]
    assert {port["name"]: port["shape"][1] for port in ins} == inputs
    assert [port["direction"] for port in ports] == ["input"] * len(inputs) + ["output"]
    assert (out["shape"][1], out["dtype"]) == (output, "fp16")
    layouts = {port["name"]: (port["shape"], port["strides"]) for port in ports}
    assert layouts == layouts_in_symbols(path.read_bytes())
    sizes = {section["address"]: section["bytes"] for section in report["sections"]}
    assert all(sizes[port["address"]] == port["bytes"] for port in ports)
    assert [(task["input"][0], task["output"][0]) for task in report["tasks"]] == tasks
    assert {task["input"][2] for task in report["tasks"]} == {77 if name == "relu" else 1}
    assert (report["weight_bytes"], len(report["weight_tiles"])) == (weight_bytes, tile_count)
    assert sum(tile["bytes"] for tile in report["weight_tiles"]) in (0, weight_bytes)


def test_text(anekit, corpus):
    text = anekit("inspect", corpus / "hwx/h13_relu.hwx", check=True).stdout
    assert re.search(r"input +image +fp16 +1x1x1x77 +192, 192, 192, 2 +192", text)
    assert "zin_ane_compiler v4.2.1" in text and "unverified" not in text


def modernize(hwx):
    for binding in hwx.find(BINDING):
        binding[:20] = struct.pack("<4IQ", 0x40, 0, 0x18, 0, word(binding, 16))
    for port in hwx.find(THREAD, 3):
        extra = 4 * (0x34A - 0x1E)
        port[0x88:0x88] = bytes(extra)
        for offset, amount in ((12, extra // 4), (0x18, extra), (0x20, extra), (0x7C, extra)):
            add(port, offset, amount)
    text = hwx.text_segment()
    weights = text[:72] + text[152:]
    del text[152:]
    weights[8:24] = weights[88:104] = b"__KERN_0".ljust(16, b"\0")
    weights[72:88] = b"__kern_0".ljust(16, b"\0")
    for segment in (text, weights):
        add(segment, 64, -1)
    note = bytearray(struct.pack("<II16sQQ", 0x31, 0, b"src model info", 0, 0))
    hwx.commands = [note, *reversed(hwx.commands), weights]


@pytest.mark.parametrize("name", KNOWN)
def test_commands_and_segments_may_move(anekit, corpus, tmp_path, name):
    hwx = Hwx(corpus, name)
    modernize(hwx)
    moved = report_of(anekit, hwx.save(tmp_path / "model.mil"))
    original = report_of(anekit, corpus / f"hwx/h13_{name}.hwx")
    assert moved["ports"] == original["ports"][::-1]
    assert moved["tasks"] == [t | {"offset": t["offset"] + 0x8000} for t in original["tasks"]]
    for key in ("compiler", "options", "weight_bytes", "weight_tiles"):
        assert moved[key] == original[key]
    assert [each["segment"] for each in moved["sections"] if each["weights"]] == ["__KERN_0"]


def retarget(hwx, subtype):
    struct.pack_into("<I", hwx.data, 8, subtype)
    hwx.commands.remove(hwx.find(IDENTITY)[0])


@pytest.mark.parametrize(
    ("subtype", "target", "header_words"), [(5, "h14", 8), (7, "h16", 9), (99, None, 9)]
)
def test_later_task_arrays_are_unverified(anekit, corpus, tmp_path, subtype, target, header_words):
    def task(number, *runs):
        words = [number | (header_words + len(runs)) << 16, *[0x7F8000] * (header_words - 1), *runs]
        return struct.pack(f"<{len(words)}I", *words) + bytes(-4 * len(words) % 16)

    plain, masked = (2 << 15 | 0x140, 1, 2, 3), (1 << 31 | 0b1011 << 15 | 0x240, 1, 2, 3, 4)
    text = bytes(16) + task(7, *plain) + bytes(32) + task(8, *masked, *plain)
    hwx = Hwx(corpus, "conv")
    retarget(hwx, subtype)
    hwx.data[TEXT_OFFSET : TEXT_OFFSET + 0x274] = text.ljust(0x274, b"\0")
    path = hwx.save(tmp_path / "a.hwx")
    report = report_of(anekit, path)
    assert (report["target"], report["compiler"], report["verified"]) == (target, None, False)
    assert [(each["id"], each["bytes"] // 4, each["registers"]) for each in report["tasks"]] == [
        (7, header_words + 4, 3),
        (8, header_words + 9, 7),
    ]
    assert "unverified" in anekit("inspect", path, check=True).stdout


def test_tasks_before_h13_are_left_out_aloud(anekit, corpus, tmp_path):
    hwx = Hwx(corpus, "conv")
    retarget(hwx, 3)
    result = anekit("inspect", hwx.save(tmp_path / "a.hwx"), check=True)
    assert "not listed" in result.stderr and "probs@output" in result.stdout


@pytest.mark.parametrize(
    ("kind", "flavour", "offset", "value", "words"),
    [
        (THREAD, 1, 0x81C, 3, "chain ends after task 2"),
        (THREAD, 1, 0x81C, 1, "chain goes on"),
        (THREAD, 1, 0x818, 2**32 - 1, "passes the end of its section"),
        (THREAD, 1, 0x810, 0x1000, "no section"),
        (THREAD, 3, 12, 2**32 - 1, "a thread command has"),
        (THREAD, 3, 0x14, 7, "direction 7"),
        (THREAD, 3, 0x20, 2**31, "a name is"),
        (SEGMENT, None, 64, 2**32 - 1, "a segment has"),
        (SYMBOLS, None, 12, 2**32 - 1, "the symbol table should have"),
    ],
)
def test_damage_is_named(anekit, corpus, tmp_path, kind, flavour, offset, value, words):
    hwx = Hwx(corpus, "concat")
    struct.pack_into("<I", hwx.find(kind, flavour)[0], offset, value)
    result = anekit("inspect", hwx.save(tmp_path / "a.hwx"), timeout=20)
    assert (result.returncode, result.stdout) == (1, "")
    assert "a.hwx: error: at byte 0x" in result.stderr and words in result.stderr


def test_a_cycle_with_a_huge_count_ends(anekit, corpus, tmp_path):
    hwx = Hwx(corpus, "concat")
    struct.pack_into("<I", hwx.find(THREAD, 1)[0], 0x81C, 2**32 - 1)
    struct.pack_into("<I", hwx.data, TEXT_OFFSET + 0x300 + 0x1C, 0x300)
    result = anekit("inspect", hwx.save(tmp_path / "a.hwx"), timeout=20)
    assert result.returncode == 1 and "cycle" in result.stderr


def test_the_ending_alone_gives_an_hwx_error(anekit, tmp_path):
    (tmp_path / "a.HWX").write_text("<html>Not found</html>")
    result = anekit("inspect", tmp_path / "a.HWX", "--json")
    assert "not an HWX file" in json.loads(result.stdout)["error"]["message"]
