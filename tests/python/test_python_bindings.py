"""The ctypes declarations, held against the headers and the compiler."""

import ctypes as ct
import os
import subprocess

from python_support import ROOT, anekit, run_python

abi = anekit._abi


def test_they_are_generated_from_the_current_headers():
    result = run_python(ROOT / "scripts" / "generate_bindings.py", "--check")
    assert result.returncode == 0, result.stderr


def facts():
    for name, value in vars(abi).items():
        if name.startswith("ANEKIT_") and isinstance(value, int):
            yield f"{name} == {value}"
        elif hasattr(value, "_fields_"):
            yield f"sizeof({name}) == {ct.sizeof(value)}"
            for field, kind in value._fields_:
                yield f"offsetof({name}, {field}) == {getattr(value, field).offset}"
                yield f"sizeof((({name} *)0)->{field}) == {ct.sizeof(kind)}"
    for name, (result, *parameters) in abi.PROTOTYPES.items():
        call = f"{name}({', '.join(f'({spell(kind)})0' for kind in parameters)})"
        yield f"sizeof({call}) == {ct.sizeof(result)}" if result else f"sizeof(({call}, 1))"


def spell(kind):
    """A C type that the compiler refuses for a parameter of another kind."""
    if issubclass(kind, ct._Pointer) and issubclass(kind._type_, ct.Structure):
        return f"{kind._type_.__name__} *"
    if kind in (ct.c_char_p, ct.c_void_p) or not issubclass(kind, ct._SimpleCData):
        return "void *"
    return {ct.c_bool: "bool", ct.c_double: "double"}.get(kind, f"uint{8 * ct.sizeof(kind)}_t")


def test_the_compiler_agrees_on_layouts_and_prototypes():
    source = "#include <anekit/anekit.h>\n"
    source += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts())
    assert source.count("offsetof") > 200
    flags = ["-std=c11", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    argv = [os.environ.get("CC", "cc"), *flags]
    result = subprocess.run(argv, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_the_library_exports_each_of_them():
    for name in abi.PROTOTYPES:
        assert getattr(anekit._library.lib, name).argtypes is not None


def test_a_library_of_another_version_is_refused(tmp_path):
    source, library = 'const char *anekit_version(void) { return "0.0.9"; }', tmp_path / "old.so"
    argv = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(argv, input=source, text=True, check=True)
    result = run_python("-c", "import anekit", env={"ANEKIT_LIBRARY": str(library)})
    assert f"ImportError: {library} is anekit 0.0.9, but this package is 0." in result.stderr
