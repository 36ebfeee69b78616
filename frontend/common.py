"""What the writer of an importer asks of a half-built expression, under TVM's names."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from relay.ir import dtypes, hooks
from relay.ir.build import call, const, tensor_type
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_expr
from relay.ir.inference.local import InferTypeLocal
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, Tuple, Var
from relay.ir.passes.cleanup.fold_constants import FoldConstant
from relay.ir.rewrites.binding import bind
from relay.ir.source import Label, SourceName, Span
from relay.ir.tensor import Tensor
from relay.ir.traversal import reachable
from relay.ir.tuple_wrapper import TupleWrapper
from relay.ir.types import TensorType, Type
from relay.ir.variables import free_vars

Labelled = TypeVar("Labelled")


def _expression(node: Expr | TupleWrapper) -> Expr:
    node = node.astuple() if isinstance(node, TupleWrapper) else node
    require(isinstance(node, Expr), f"an expression is needed, not a {type(node).__name__}")
    return node


def infer_type(node: Expr | TupleWrapper, mod: IRModule | None = None) -> Any:
    """A copy of `node` that has its `checked_type`. It may use the globals of `mod`."""
    return infer_expr(_expression(node), mod)


def infer_shape(inputs: Expr | TupleWrapper, mod: IRModule | None = None) -> Any:
    """The shape of a tensor, or the type of anything else. Without `mod`, only the new nodes cost time."""
    ty = InferTypeLocal(_expression(inputs)) if mod is None else infer_type(inputs, mod).checked_type
    return ty.shape if isinstance(ty, TensorType) else ty


def infer_channels(inputs: Expr, transpose: bool = False) -> int:
    return infer_shape(inputs)[int(transpose)]


def infer_value(input_val: Expr, params: Mapping[str, Any], mod: IRModule | None = None) -> Any:
    """The value of an expression whose free variables `params` gives, by name."""
    value = hooks.create_executor(mod=mod, params=params).evaluate(input_val)
    return value() if free_vars(input_val) else value


def infer_value_simulated(input_val: Expr, params: Mapping[str, Any]) -> Any:
    """The same, with ones in the tensors that `params` lacks. It suits a value that depends on their shapes alone."""
    types = {var.name_hint: tensor_type(var) for var in free_vars(input_val) if var.name_hint not in params}
    made_up = {name: np.ones(ty.concrete_shape, dtypes.to_numpy(ty.dtype)) for name, ty in types.items()}
    return infer_value(input_val, {**made_up, **params})


def try_infer_value(
    val: Expr,
    on_success: Callable[[Any], Any] | None = None,
    on_failure: Callable[[], Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> tuple[Any, bool]:
    """The value of `val` and True, or else `val` and False. The callbacks replace the first of the pair."""
    try:
        value = infer_value(val, parameters or {})
    except RelayError:
        return on_failure() if on_failure else val, False
    value = value.numpy() if isinstance(value, Tensor) else value
    return on_success(value) if on_success else value, True


def fold_constant(node: Expr, mod: IRModule | None = None) -> Expr:
    """`node` after `FoldConstant`, with the same free variables."""
    free, module = free_vars(node), IRModule() if mod is None else mod.copy()
    module["fold_constant"] = Tuple([node])
    folded = FoldConstant()(module)["fold_constant"]
    return bind(folded.body, dict(zip(folded.params, free))).children[0]


def shape_of(x: Expr, dtype: str = "int64", start: int | None = None, end: int | None = None) -> Expr:
    """The dimensions `start:end` of `x`: a constant if they are known."""
    shape = infer_shape(x)
    if all(isinstance(dim, int) for dim in shape[start:end]):
        return const(list(shape[start:end]), dtype)
    whole = call("shape_of", x, dtype=dtype)
    first, last, _ = slice(start, end).indices(len(shape))
    return whole if last - first == len(shape) else call("strided_slice", whole, begin=[first], end=[last], strides=[1])


def set_span(sym: Labelled, span: Span | str | bytes) -> Labelled:
    """Names the layer that an expression, or each of several, comes from. Parts that have a span already keep it.

    Spans are no part of a node's meaning, so the very nodes get it, and stay shared with whatever else uses them.
    """
    place = span if isinstance(span, Span) else Label(SourceName(span.decode() if isinstance(span, bytes) else span))
    given = [sym.tuple_value] if isinstance(sym, TupleWrapper) else sym if isinstance(sym, list | tuple) else [sym]
    roots = [each for each in given if isinstance(each, Expr)]
    for node in reachable(roots, lambda node: node.children if node.span is None else ()):
        if node.span is None and (node.children or isinstance(node, Constant | Tuple | Var)):
            node.set_span(place)
    return sym


def get_relay_op(op_name: str) -> Callable[..., Any]:
    """The builder called `op_name`, which may leave out a prefix such as `nn.`."""
    for prefix in ("", "nn.", "image.", "vision."):
        try:
            return hooks.find_builder(prefix + op_name)
        except AttributeError:
            continue
    raise RelayError(f"there is no builder called {op_name}")


def new_var(
    name_hint: str, type_annotation: Type | None = None, shape: Iterable[Any] | None = None, dtype: str = "float32"
) -> Var:
    require(type_annotation is None or shape is None, f"%{name_hint} is given both a type and a shape")
    return Var(name_hint, type_annotation if shape is None else TensorType(shape, dtype))


def get_name(node: Expr) -> str:
    return getattr(node, "name_hint", "")


def to_int_list(np_array: Iterable[Any]) -> list[int]:
    return list(map(int, np_array))
