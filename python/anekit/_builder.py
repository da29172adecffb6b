"""Building a module op by op."""

import ctypes as ct
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _abi as abi
from . import _convert as convert
from ._arrays import CArray, as_array, c_type, dtype_name, dtype_of, shape_of
from ._calls import AnyJob, perform_here
from ._convert import c_array, text
from ._errors import refusal, wrong_type
from ._handles import Handle, Native, create
from ._library import lib
from ._module import Module
from ._ops import FLOATS, Param, dtype_for, graph_dtype, op_names, own_dtype, params_of, suggestion
from ._value import Operand, Value

T = TypeVar("T")
ValuePointer = ct.POINTER(abi.anekit_value)


class Graph(Native):
    """Its methods are for `Builder._do`."""

    def __init__(self) -> None:
        super().__init__(lib.anekit_builder_destroy, lib.anekit_builder_create())
        self.opset = "ios18"
        self.token = object()  # what its values know it by, without keeping it alive

    def pointers(self, values: Sequence[Value]) -> Any:
        for value in values:
            if not isinstance(value, Value):
                raise wrong_type("each value", "an anekit.Value", value)
            if value._token is not self.token:
                raise refusal("foreign-value", "the value belongs to another builder")
        return c_array(ValuePointer, [value._pointer for value in values])


class Builder(Handle[Graph]):
    """Builds a Module. Each MIL op is a method, as in `b.softmax(x, axis=-1)`.

    An op that is refused for its types or shapes raises at once, and ends the builder's use.
    """

    def __init__(self, function: str = "main", *, opset: str = "ios18") -> None:
        self._adopt(Graph())
        self.function(function, opset=opset)

    def _do(self, work: Callable[[Graph, AnyJob], T]) -> T:
        graph = Builder._open(self)

        def locked(job: AnyJob) -> T:
            with graph.lock:
                # Finishing, on another thread too, frees the values.
                job(lib.anekit_builder_status, graph)
                result = work(graph, job)
                job(lib.anekit_builder_status, graph)
                return result

        return perform_here(locked)

    def _value(self, graph: Graph, pointer: Any) -> Value:
        value = object.__new__(Value)
        if pointer:
            kind = lib.anekit_value_type(pointer).contents
            value._builder, value._token, value._pointer = self, graph.token, pointer
            value._dtype, value._shape = dtype_of(kind), shape_of(kind)
        return value

    def function(self, name: str, *, opset: str = "ios18") -> None:
        """Ends the current function and begins another."""
        given = text("name", name), text("opset", opset)

        def work(graph: Graph, _: AnyJob) -> None:
            lib.anekit_builder_function(graph, *given)
            graph.opset = opset

        self._do(work)

    def input(self, name: str, shape: Sequence[int | None], dtype: DTypeLike = "fp32") -> Value:
        """A size of None is fixed when the module is compiled. NumPy's float64 and int64 stand
        for fp32 and int32."""
        given = text("name", name), c_type(graph_dtype(dtype), shape)
        return self._do(lambda g, _: self._value(g, lib.anekit_builder_input(g, *given)))

    def state(self, name: str, shape: Sequence[int], dtype: DTypeLike = "fp16") -> Value:
        """For the ops `read_state` and `write_state`."""
        given = text("name", name), c_type(graph_dtype(dtype), shape)
        return self._do(lambda g, _: self._value(g, lib.anekit_builder_state(g, *given)))

    def output(self, name: str, value: Operand) -> None:
        label, result = text("name", name), self._operand(value)
        self._do(lambda g, _: lib.anekit_builder_output(g, label, g.pointers([result])[0]))

    def constant(
        self, value: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None
    ) -> Value:
        """A copy of an array. Without a dtype, float64 becomes fp32 and int64 becomes int32."""
        hint = None if name is None else text("name", name)
        if isinstance(value, str | list | tuple) and np.asarray(value).dtype.kind == "U":
            words = np.asarray(value, object)
            data = convert.texts("value", words.ravel().tolist())
            given = hint, c_type("string", words.shape), data
            return self._do(lambda g, _: self._value(g, lib.anekit_builder_constant(g, *given)))
        source = CArray(as_array("value", value))
        chosen = own_dtype(source.array) if dtype is None else dtype_name(dtype)
        kind = c_type(chosen, source.array.shape)

        def work(graph: Graph, job: AnyJob) -> Value:
            dense = create(job, lib.anekit_array_create, lib.anekit_array_destroy, kind)
            job(lib.anekit_array_copy, dense, source)
            made = lib.anekit_builder_constant(graph, hint, kind, dense.contents.data)
            return self._value(graph, made)

        return self._do(work)

    def _operand(self, value: Operand) -> Value:
        return value if isinstance(value, Value) else self.constant(value)

    def _arguments(self, given: list[tuple[Param, Any]]) -> list[Value]:
        """Makes constants of what is not a Value, in the types that the op wants."""
        values = [(param, value) for param, value in given if isinstance(value, Value)]
        shared = next((value.dtype for param, value in values if param.shares_dtype), None)
        floats = next((value.dtype for _, value in values if value.dtype in FLOATS), None)
        arrays = {
            i: as_array(f"'{param.name}'", value)
            for i, (param, value) in enumerate(given)
            if not isinstance(value, Value) and not is_text(param, value)
        }
        sharing = [i for i in arrays if given[i][0].shares_dtype]
        if sharing and not shared:
            leader = max(sharing, key=lambda i: (arrays[i].dtype.kind == "f", arrays[i].ndim > 0))
            shared = dtype_for(arrays[leader], given[leader][0], None, floats)
        return [
            self.constant(arrays[i], dtype_for(arrays[i], param, shared, floats), name=param.name)
            if i in arrays
            else self._operand(value)
            for i, (param, value) in enumerate(given)
        ]

    def op(self, op: str, first: Any = None, /, **arguments: Any) -> Any:
        """Appends a MIL op. Its first parameter needs no name. Numbers, lists and arrays become
        constants, and None is left out. Returns a Value, a tuple of several, or None."""
        return self._append(op, bind(op, Builder._open(self).opset, first, arguments))

    def _append(self, op: str, given: list[tuple[Param, Any]]) -> Any:
        values = self._arguments(given)

        def work(graph: Graph, _: AnyJob) -> list[Value]:
            named = zip(given, graph.pointers(values), strict=True)
            args = [abi.anekit_arg(param.name.encode(), pointer) for (param, _), pointer in named]
            made = lib.anekit_builder_op(
                graph, op.encode(), c_array(abi.anekit_arg, args), len(args)
            )
            results: list[Value] = []
            while made and (pointer := lib.anekit_value_result(made, len(results))):
                results.append(self._value(graph, pointer))
            return results

        results = self._do(work)
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in op_names():
            raise AttributeError(f"there is no op '{name}'{suggestion(name)}")
        return functools.partial(self.op, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *op_names()})

    def _block(self, body: Callable[..., Any], like: list[Value]) -> None:
        def begin(graph: Graph, _: AnyJob) -> list[Value]:
            params = (ValuePointer * len(like))()
            lib.anekit_builder_begin_block(graph, graph.pointers(like), len(like), params)
            return [self._value(graph, pointer) for pointer in params]

        returned = body(*self._do(begin))
        several = returned if isinstance(returned, tuple | list) else [returned]
        results = [self._operand(result) for result in several]
        self._do(lambda g, _: lib.anekit_builder_end_block(g, g.pointers(results), len(results)))

    def cond(self, pred: Operand, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Each function builds one branch, and returns its value or values."""
        chosen = self._operand(pred)
        require_callable(then=then, otherwise=otherwise)
        self._block(then, [])
        self._block(otherwise, [])
        return self.op("cond", pred=chosen)

    def while_loop(
        self, condition: Callable[..., Any], body: Callable[..., Any], loop_vars: Sequence[Operand]
    ) -> Any:
        """Both functions take the loop's variables. `body` returns their next values."""
        variables = [self._operand(value) for value in convert.sequence("loop_vars", loop_vars)]
        require_callable(condition=condition, body=body)
        self._block(condition, variables)
        self._block(body, variables)
        return self.op("while_loop", loop_vars=variables)

    def gradients(
        self,
        outputs: Value | Sequence[Value],
        by: Sequence[Value],
        *,
        seeds: Sequence[Value] | None = None,
    ) -> list[Value]:
        """The gradient of sum(outputs * seeds) by each of `by`. An output of one element needs no
        seed."""
        results, inputs = as_list("outputs", outputs), as_list("by", by)
        weights = None if seeds is None else as_list("seeds", seeds)
        if weights is not None and len(weights) != len(results):
            raise refusal("bad-argument", f"{len(results)} outputs have {len(weights)} seeds")

        def work(graph: Graph, _: AnyJob) -> list[Value]:
            made = (ValuePointer * len(inputs))()
            seeded = graph.pointers(weights) if weights else None
            given = graph.pointers(results), seeded, len(results), graph.pointers(inputs)
            lib.anekit_builder_gradients(graph, *given, made, len(inputs))
            return [self._value(graph, pointer) for pointer in made]

        return self._do(work)

    def finish(self, /, **outputs: Operand) -> Module:
        """Declares these outputs too, closes the builder and gives the module."""
        for name, value in outputs.items():
            self.output(name, value)
        graph = Builder._open(self)

        def work(job: AnyJob) -> Native:
            with graph.lock:
                job(lib.anekit_builder_status, graph)
                return create(job, lib.anekit_builder_finish, lib.anekit_module_destroy, graph)

        module = Module._wrap(perform_here(work))
        self.close()
        return module


def is_text(param: Param, value: object) -> bool:
    if isinstance(value, list | tuple) and "string" in param.dtypes:
        return bool(value) and isinstance(value[0], str)
    return isinstance(value, str)


def as_list(name: str, values: object) -> list[Any]:
    return [values] if isinstance(values, Value) else convert.sequence(name, values)


def require_callable(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise wrong_type(name, "callable", function)


def bind(op: str, opset: str, first: object, arguments: dict[str, Any]) -> list[tuple[Param, Any]]:
    """Pairs each argument with its parameter, and fails as a call of a Python function would."""
    text("op", op)
    params = params_of(op, opset)
    if first is not None:
        name = next(iter(params))
        if name in arguments:
            raise TypeError(f"{op} got two values for '{name}'")
        arguments = {name: first, **arguments}
    for name in arguments:
        if name not in params:
            raise TypeError(f"{op} has no parameter '{name}'; it has: {', '.join(params)}")
    given = []
    for param in params.values():
        value = arguments.get(param.name)
        if value is None and not param.is_optional:
            raise TypeError(f"{op} needs '{param.name}'")
        if param.is_variadic and isinstance(value, list | tuple):
            given += [(param, each) for each in value]
        elif value is not None:
            given.append((param, value))
    return given
