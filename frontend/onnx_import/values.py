"""The tensors of a graph while it is imported, and the one way to apply a Relay operator to them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from relay.frontend.onnx_import import sizes
from relay.frontend.onnx_import.elements import infer_elements, is_followed
from relay.frontend.onnx_import.sizes import Formula, Size
from relay.frontend.weights import wrap_as_constant
from relay.interp.folding import ConstantFolder
from relay.ir import dtypes
from relay.ir.build import call, const, project, tensor_type, tuple_of
from relay.ir.builders import require_declaration
from relay.ir.errors import RelayError, RelayTypeError
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import Op
from relay.ir.tensor import Array
from relay.ir.types import TensorType, TupleType, Type, tensors_in

FIX_SHAPES = "--shape, or shape= in Python, may fix it"
_GROWTH = 4
"""How many times as large as its operands a folded result may be: enough for int8 weights to become floats."""
_FOLDER: ContextVar[ConstantFolder] = ContextVar("folder")


@contextmanager
def use_folder(folder: ConstantFolder) -> Iterator[None]:
    token = _FOLDER.set(folder)
    try:
        yield
    finally:
        _FOLDER.reset(token)


def _arithmetic(name: str, *, reflected: bool = False) -> Any:
    return lambda self, other: op(name, other, self) if reflected else op(name, self, other)


class ShapedExpr:
    """A typed expression, with a formula for each size that its type leaves as `?`."""

    __slots__ = ("_elements", "_folded", "expr", "shape", "type")
    __array_ufunc__ = None

    def __init__(self, expr: Expr, shape: Sequence[object] | None = None, elements: Array | None = None) -> None:
        """`shape` is what is known of the sizes: for each an integer, a formula, or anything else if nothing is."""
        self.expr, self.type, self._elements = expr, tensor_type(expr), elements
        self._folded: dict[object, Any] = {}
        """What operators of one input made of this constant, so that a shared weight is transposed once."""
        self.shape: tuple[Size, ...] = self.type.shape  # type: ignore[assignment]
        if not self.type.is_static:
            pairs = zip(self.shape, shape or self.shape)
            self._learn([size if isinstance(size, int) else claim for size, claim in pairs])

    def _learn(self, claims: Sequence[object]) -> None:
        fixed = [claim if isinstance(claim, int) else None for claim in claims]
        is_news = any(claim not in (None, size) for claim, size in zip(fixed, self.type.shape))
        if is_news and not (0 in fixed and None in fixed):
            # Relay's own types must know as much, since they decide what the next operator accepts.
            self.expr = call("reshape", self.expr, newshape=[size or 0 for size in fixed], allowzero=0 in fixed)
            self.type = tensor_type(self.expr)
        self.shape = tuple(
            size
            if isinstance(size, int)
            else claim
            if isinstance(claim, Formula)
            else sizes.measure_axis(self.expr, axis)
            for axis, (size, claim) in enumerate(zip(self.type.shape, claims))
        )
        for size in self.shape:
            if isinstance(size, Formula):
                size.is_natural = True

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def array(self) -> Array | None:
        """The contents, if they are constant."""
        return self.expr.array if isinstance(self.expr, Constant) else None

    @property
    def elements(self) -> Array:
        """Python's integers, formulas, and None for what is not known. The shape must be static."""
        if self.array is not None:
            return self.array.astype(object)
        return np.full(self.type.concrete_shape, None) if self._elements is None else self._elements

    @property
    def is_known_in_part(self) -> bool:
        return self._elements is not None or isinstance(self.expr, Constant)

    def sizes(self) -> list[Size]:
        """The elements of a tensor of integers whose shape is static."""
        items = self.elements.ravel().tolist()
        return [sizes.read_element(self.expr, index) if item is None else item for index, item in enumerate(items)]

    def item(self) -> Size:
        """The only element of a tensor of whole numbers."""
        expect(set(self.shape) <= {1}, f"{self.type} must have one element")
        return self.cast("int64").sizes()[0]

    def cast(self, dtype: str) -> ShapedExpr:
        return self if dtype == self.dtype else op("cast", self, dtype=dtype)

    def widen_float(self) -> ShapedExpr:
        """A float narrower than float32 as float32, for arithmetic of several steps."""
        return self.cast("float32") if dtypes.is_float(self.dtype) and dtypes.bits(self.dtype) < 32 else self

    def __neg__(self) -> ShapedExpr:
        return op("negative", self)

    def __invert__(self) -> ShapedExpr:
        return op("logical_not", self)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", reflected=True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", reflected=True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", reflected=True)
    __floordiv__, __mod__ = _arithmetic("floor_divide"), _arithmetic("floor_mod")
    __lt__, __le__ = _arithmetic("less"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater"), _arithmetic("greater_equal")
    __and__, __or__ = _arithmetic("logical_and"), _arithmetic("logical_or")


OptionalExpr: TypeAlias = ShapedExpr | None
"""An input that may be left out."""
Item: TypeAlias = ShapedExpr | list[ShapedExpr] | None
"""What a name in a graph stands for: a tensor, a sequence, or an optional that is empty."""


def as_expr(item: Item) -> Expr:
    """A sequence is a tuple, and what is left out is the empty one."""
    return item.expr if isinstance(item, ShapedExpr) else tuple_of(value.expr for value in item or ())


def expect(condition: object, message: str) -> None:
    """States what a well-typed model satisfies. `require` is for what is valid, but cannot be said in Relay."""
    if not condition:
        raise RelayTypeError(message)


def expect_rank(ranks: Container[int], **inputs: OptionalExpr) -> None:
    for name, each in inputs.items():
        if each and each.rank not in ranks:
            raise RelayTypeError(f"its input {name} cannot have rank {each.rank}, as {each.type} has")


def constant(contents: Any, dtype: str) -> ShapedExpr:
    return ShapedExpr(const(contents, dtype))


def vector(items: Sequence[Size]) -> ShapedExpr:
    """An int64 vector."""
    return ShapedExpr(sizes.vector(items), elements=np.array(items, object))


def scalar(item: Size | float, dtype: str = "int64") -> ShapedExpr:
    if isinstance(item, Formula):
        return op("reshape", vector([item]), newshape=[]).cast(dtype)
    return constant(item, dtype)


def op(name: str, /, *inputs: Any, sizes: Any = None, **attrs: Any) -> Any:
    """A call, or its result if that is known: a value, or a tuple of them.

    An input is a value, a list of values, or a number, which takes the dtype of the last value. `sizes` is what the
    caller knows of the result's shape, for an operator whose type rule cannot tell.
    """
    dtype = next((each.dtype for each in reversed(inputs) if isinstance(each, ShapedExpr)), "")
    args = [each if isinstance(each, ShapedExpr | list) else scalar(each, dtype) for each in inputs]
    node = call(name, *map(as_expr, args), **attrs)
    tensors = [field for each in args for field in (each if isinstance(each, list) else [each])]
    if tensors and all(isinstance(each.expr, Constant) for each in tensors) and (folded := _fold_call(node, tensors)):
        return folded
    ty = node.checked_type
    if sizes is None and not ty.is_static:
        ty = _declaration(node).call_type(node.args, list(map(_type_with_formulas, args)), node.attrs)
    if isinstance(ty, TupleType):
        return tuple(ShapedExpr(project(node, index), field.shape) for index, field in enumerate(tensors_in(ty)))
    is_small = is_followed(node.known_type) and all(is_followed(each.type) for each in tensors)
    if is_small and any(each.is_known_in_part for each in tensors):
        with suppress(RelayError):
            return with_elements(node, infer_elements(name, list(map(_elements, args)), node.attrs, ty))
    return ShapedExpr(node, ty.shape if sizes is None else sizes)


def with_elements(expr: Expr, elements: Array | None) -> ShapedExpr:
    """The value of `expr`, which is a constant if all its elements are known."""
    if elements is not None and all(isinstance(item, int) for item in elements.flat):
        return constant(elements, tensor_type(expr).dtype)
    return ShapedExpr(expr, elements=elements)


def _declaration(node: Call) -> Any:
    assert isinstance(node.op, Op)
    return require_declaration(node.op)


def _elements(arg: ShapedExpr | list[ShapedExpr]) -> Any:
    return tuple(map(_elements, arg)) if isinstance(arg, list) else arg.elements


def _type_with_formulas(arg: ShapedExpr | list[ShapedExpr]) -> Type:
    return TupleType(map(_type_with_formulas, arg)) if isinstance(arg, list) else TensorType(arg.shape, arg.dtype)


def _fold_call(node: Call, inputs: list[ShapedExpr]) -> Any:
    """A call on constants as constants. Quantized operators stay, and so does a call that fails, until it runs."""
    if _declaration(node).is_quantized:
        return None
    remembered, key = inputs[0]._folded if len(inputs) == 1 else {}, (node.op, node.attrs)
    if key not in remembered:
        if (result := _FOLDER.get().fold_expr(node, growth=_GROWTH)) is None:
            return None
        remembered[key] = tuple(map(from_array, result)) if isinstance(result, tuple) else from_array(result)
    return remembered[key]


def from_array(array: Array) -> ShapedExpr:
    return ShapedExpr(wrap_as_constant(array))
