"""What TVM's printers left out of a call, as far as its type comment and the text around it tell."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from relay.grammar.text.type_rules import TypeRules
from relay.ir import dims
from relay.ir.attrs import MetaRef
from relay.ir.errors import RelayError
from relay.ir.inference import infer_expr
from relay.ir.nodes import Call, Constructor, Expr, Var
from relay.ir.op import Op, operators
from relay.ir.source import TextSpan
from relay.ir.types import TensorType, Type

_SHAPE_AND_DTYPE = frozenset(f"relay.attrs.{kind}Attrs" for kind in ("Cast", "InitOp", "NdarraySize", "ShapeOf"))
"""The classes of attributes that hold nothing but the shape and the dtype of the result."""
# A longer number may need its suffix, and then the suffix tells nothing.
_WIDE_ANNOTATION = re.compile(r":\s*Tensor\[\(\d{1,9}i64")
_WIDE_SHAPE = re.compile(r"shape=\[-?\d{1,9}i64")
# The last is `argmax`'s own, and keeps the search from passing over one chain again and again.
_SHAPE_MARKS = {"shape", "newshape", "select_last_index"}
_SPELLINGS = {"[]": r"(?:\[\s*\])?", "?": r"(?:\?|-1|meta\[[\w.]+\]\[\d+\])"}


def recover_attributes(name: str, args: list[Expr], reference: MetaRef, result: Type | None) -> dict[str, Any] | None:
    """What `reference` held in the metadata that is left out, if a call's `result` and `args` tell all of it."""
    if name == "arange":
        return {"dtype": result.dtype} if isinstance(result, TensorType) else {}
    declaration = operators()[name].declaration if name in operators() else None
    if not (declaration and reference.key in _SHAPE_AND_DTYPE and isinstance(result, TensorType)):
        return None
    if len(args) != len(declaration.inputs):
        return None
    if declaration.twin or "shape" not in declaration.attributes:
        return {"dtype": result.dtype}
    return {"shape": result.shape, "dtype": result.dtype} if result.is_static else None


def _index_dtype(rules: TypeRules, args: list[Expr], attrs: dict[str, Any], span: TextSpan) -> dict[str, Any]:
    stated = rules.type_comment(span)
    is_wide = stated.dtype == "int64" if isinstance(stated, TensorType) else args and _has_wide_dimensions(args[0])
    return {"dtype": "int64"} if is_wide else {}


def _has_wide_dimensions(tensor: Expr) -> bool:
    """Whether the text last gave this tensor's shape with `i64`, from which TVM's `argmax` takes its dtype."""
    while tensor.children and not (isinstance(tensor, Call) and tensor.attrs.keys() & _SHAPE_MARKS):
        tensor = tensor.children[0]
    if not isinstance(tensor.span, TextSpan):
        return False
    source, start, end = tensor.span
    return bool(
        _WIDE_ANNOTATION.match(source.text, end)
        if isinstance(tensor, Var)
        else _WIDE_SHAPE.search(source.text, start, end)
    )


def _transposition(rules: TypeRules, args: list[Expr], attrs: dict[str, Any], span: TextSpan) -> dict[str, Any]:
    """`nn.batch_matmul` once always transposed its second input, and text from then may have lost its header."""
    stated = None if "transpose_b" in attrs else rules.type_comment(span, to_end_of_line=True)
    if not isinstance(stated, TensorType):
        return {}
    op = Op.get("nn.batch_matmul")

    def agrees(inputs: list[Type], *, transposed: bool) -> bool:
        assert op.declaration
        with suppress(RelayError):
            result = op.declaration.result_type(inputs, op.complete(attrs | {"transpose_b": transposed}))
            return isinstance(result, TensorType) and dims.shapes_may_equal(result.shape, stated.shape)
        return False

    with suppress(RelayError):
        inputs = [_operand_type(rules, arg) for arg in args]
        if not agrees(inputs, transposed=False) and agrees(inputs, transposed=True):
            return {"transpose_b": True}
    return {}


def _operand_type(rules: TypeRules, operand: Expr) -> Type:
    if operand.known_type:
        return operand.known_type
    stated = isinstance(operand.span, TextSpan) and rules.type_comment(operand.span, to_end_of_line=True)
    return stated or infer_expr(operand).checked_type


IMPLIED: dict[str, Callable[[TypeRules, list[Expr], dict[str, Any], TextSpan], dict[str, Any]]] = {
    "argmax": _index_dtype,
    "argmin": _index_dtype,
    "nn.batch_matmul": _transposition,
}
"""For some operators, the attributes that a call has although its text does not give them."""


@lru_cache(maxsize=256)
def compile_field_pattern(constructor: Constructor) -> re.Pattern[str]:
    """Matches the types of a constructor's fields in parentheses, however TVM spelt them."""
    words = re.findall(r"\[\]|\w+|[^\s,]", ", ".join(map(str, constructor.inputs)))
    spelt = (_SPELLINGS.get(word) or re.escape(word) + "(?:i64)?" * word.isdigit() for word in words)
    return re.compile(r"\(\s*+" + r"[\s,]*+".join(spelt) + r"\s*\)" if words else "(?!)")
