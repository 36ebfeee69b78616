"""The table of converters, and how a node's inputs and attributes become a converter's arguments.

A converter's positional parameters are the node's inputs, and its keyword-only ones are attributes, with ONNX's names
and the defaults of the model's opset. What was an attribute in an older opset arrives in the input of that name:

    @converts("Squeeze")
    def squeeze(data: ShapedExpr, axes: Ints = ()) -> ShapedExpr:

An input's annotation says what Relay must know of it. `ShapedExpr` is any tensor, `list[ShapedExpr]` a sequence and
`Item` either. `Size` is one integer, and `Sizes` are integers of which the number is known. `Ints` and `int` must be
constants. An input that may be `None` is optional, and one that can only be `None` is refused by its name.

A converter may also ask for `opset`, for `output_names`, for `outputs`, which says whether each result is used, and for
`repeats`, which is how many times the loops around the node are written out. One that returns `NotImplemented` leaves
the node to its ONNX definition. It must check what it assumes of a node: a Python exception is reported as our bug.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from inspect import Parameter, signature
from operator import or_
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeAlias, Union, get_args, get_origin

import numpy as np

from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.values import FIX_SHAPES, Item, ShapedExpr, constant, expect
from relay.ir.attrs import Ints
from relay.ir.errors import RelayTypeError, require, require_value
from relay.ir.limits import limits
from relay.ir.support.registry import Decorated, Registry

Sizes: TypeAlias = list[Size]

CONVERTERS = Registry[Callable[..., Any]]("a converter for", "relay.frontend.onnx_import.operators")
converts = CONVERTERS.register


class RuntimeOperator(NamedTuple):
    """One of ONNX Runtime's. ONNX has no schema for it, so its attributes are those that its converter names."""

    converter: Callable[..., Any]
    bases: Sequence[str | Callable[..., Any]]
    """The standard operators, and the functions, whose attributes it has as well."""
    neutral: Mapping[str, Any]
    """The attributes that are not implemented, with the values at which they change nothing."""


RUNTIME_OPERATORS = Registry[RuntimeOperator]("a converter for", CONVERTERS.package)


def converts_runtime(
    name: str, *bases: Any, domain: str = "com.microsoft.", **neutral: Any
) -> Callable[[Decorated], Decorated]:
    def register(converter: Decorated) -> Decorated:
        RUNTIME_OPERATORS.add(domain + name, RuntimeOperator(converter, bases, neutral))
        return converter

    return register


@cache
def parameters(converter: Callable[..., Any]) -> Mapping[str, Parameter]:
    return signature(converter).parameters


@cache
def strip_none(annotation: object) -> object:
    """The annotation without its `| None`."""
    is_union = get_origin(annotation) in (Union, UnionType)
    options = [each for each in get_args(annotation) if each is not NoneType] if is_union else [annotation]
    return reduce(or_, options)


def _argument(item: Item, parameter: Parameter, name: str) -> object:
    kind, subject = strip_none(parameter.annotation), f"its input {parameter.name}, {name!r},"
    require(kind is not None or item is None, f"{subject} is not supported")
    if parameter.annotation in (Item, None):
        return item
    if item is None and (parameter.default is not Parameter.empty or kind != parameter.annotation):
        return None if parameter.default is Parameter.empty else parameter.default
    if kind == list[ShapedExpr]:
        expect(isinstance(item, list), f"{subject} must be a sequence")
        return item
    if not isinstance(item, ShapedExpr):
        raise RelayTypeError(f"{subject} must be a tensor")
    if kind in (Ints, int):
        array = item.array if 0 not in item.shape else np.empty(0)
        array = require_value(array, f"Relay must know {subject} before the model runs, but it is not a constant")
        return item.item() if kind is int else tuple(map(int, array.flat))
    if kind in (Sizes, Size):
        require(item.type.is_static, f"Relay must know the length of {subject} before the model runs; {FIX_SHAPES}")
        limits.check("type_size", item.type.nbytes // 8, f"the length of {subject}")
        return item.sizes() if kind == Sizes else item.item()
    return item


def reads(converter: Callable[..., Any], attribute: str) -> bool:
    own = parameters(converter)
    others = [get_args(each.annotation) for each in own.values() if each.kind is Parameter.VAR_KEYWORD]
    return attribute in own or any(not unpacked or attribute in unpacked[0].__annotations__ for unpacked in others)


def apply(
    converter: Callable[..., Any],
    inputs: Sequence[tuple[str, Item]],
    attributes: Mapping[str, Any],
    setting: Mapping[str, Any],
) -> Any:
    """Calls a converter with the named inputs, and with what it asks for of the attributes and the setting."""
    named: dict[str, Any] = {}
    args, unread, left = [], list(inputs), dict(attributes)
    for key, parameter in parameters(converter).items():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            args += [_argument(item, parameter, name) for name, item in unread]
            unread.clear()
        elif parameter.kind is Parameter.VAR_KEYWORD:
            named |= {name: value for name, value in left.items() if reads(converter, name)}
        elif parameter.kind is Parameter.KEYWORD_ONLY:
            if key in left or key in setting:
                named[key] = left.pop(key) if key in left else setting[key]
        elif key in left:
            dtype = "float32" if np.asarray(left[key]).dtype.kind == "f" else "int64"
            args.append(_argument(constant(left.pop(key), dtype), parameter, key))
        else:
            name, item = unread.pop(0) if unread else ("", None)
            args.append(_argument(item, parameter, name))
    for name, _ in unread:
        require(not name, f"its input {name!r} is not supported")
    return converter(*args, **named)
