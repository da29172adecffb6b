"""Our descriptors against the ops that coremltools registers, in each opset.

The descriptors are read from docs/ops.md, which a unit test keeps equal to them.
"""

import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.input_type import TensorInputType, TupleInputType
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

PAGE = Path(__file__).resolve().parents[2] / "docs" / "ops.md"
OPSETS = {int(target.name[3:]): target for target in ct.target if target >= ct.target.iOS15}
GROUPS = {"float": {"fp16", "bf16", "fp32"}, "int": {"int8", "uint8", "int16", "uint16", "int32"}}
PARAMETER = re.compile(r"`(\w+)(\.\.\.)?(\?)?(?:=([^`]*))?`([^(;]*)(?:\(ios(\d+)\))?")
# Files hold these, but coremltools' builder does not offer them.
NOT_IN_THE_BUILDER = {"write_state", "tensor_buffer_to_tensor", "tensor_to_tensor_buffer"}


@cache
def our_ops(opset):
    ops = {}
    for name, since, text in re.findall(
        r"^\| `(\w+)` \| ios(\d+) \|(.*)\|$", PAGE.read_text(), re.M
    ):
        if int(since) <= opset:
            ops[name] = {
                key: SimpleNamespace(
                    variadic=bool(dots),
                    optional=bool(mark or default),
                    default=default,
                    words=set().union(*(GROUPS.get(word, {word}) for word in words.split())),
                )
                for key, dots, mark, default, words, added in PARAMETER.findall(text)
                if int(added or 0) <= opset
            }
    return ops


def their_ops(opset):
    """An op lasts until a later opset changes it. Names with an underscore exist only in Python."""
    return {
        name: versions[max(target for target in versions if target <= OPSETS[opset])]
        for name, versions in SSAOpRegistry.core_ops.items()
        if min(versions) <= OPSETS[opset] and not name.startswith("_")
    }


def their_defaults(op):
    """Some defaults are worked out from the arguments, so those get a stand-in."""
    arguments = {key: MagicMock(dtype=types.fp32, rank=4) for key in op.input_spec.input_types}
    instance = object.__new__(op)
    vars(instance).update(arguments)
    return dict(op.default_inputs(instance).items())


def same_default(ours, theirs):
    if isinstance(theirs, str | bool):
        return ours.lower() == str(theirs).lower()
    return np.float32(ours) == np.float32(theirs)


def differences(op, ours):
    theirs = {key: spec for key, spec in op.input_spec.input_types.items() if key[0] != "_"}
    if set(ours) != set(theirs):
        yield f"has the parameters {sorted(ours)}, not {sorted(theirs)}"
        return
    defaults = their_defaults(op) if any(mine.default for mine in ours.values()) else {}
    for key, spec in theirs.items():
        mine = ours[key]
        if mine.optional != spec.optional:
            yield f"'{key}' should be {'optional' if spec.optional else 'required'}"
        if mine.variadic != isinstance(spec, TupleInputType):
            yield f"'{key}' takes the wrong number of values"
        if (
            mine.default
            and np.isscalar(defaults.get(key))
            and not same_default(mine.default, defaults[key])
        ):
            yield f"'{key}' defaults to {mine.default}, not {defaults[key]}"
        if isinstance(spec, TensorInputType):
            if "const" in mine.words and not spec.const:
                yield f"'{key}' need not be constant"
            domain = (
                op.type_domains[spec.type_domain_id] if spec.type_domain_id else spec.type_domain
            )
            lacking = set(map(types.builtin_to_string, domain)) - mine.words
            if lacking and "any" not in mine.words:
                yield f"'{key}' lacks {sorted(lacking)}"


@pytest.mark.parametrize("opset", OPSETS)
def test_we_have_every_op(opset):
    assert set(our_ops(opset)) - NOT_IN_THE_BUILDER == set(their_ops(opset))


@pytest.mark.parametrize("opset", OPSETS)
def test_parameters_agree(opset):
    ours = our_ops(opset)
    faults = [
        f"{name} {fault}"
        for name, op in their_ops(opset).items()
        if name in ours
        for fault in differences(op, ours[name])
    ]
    assert not faults, "\n".join(faults)
