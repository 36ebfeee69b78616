"""The one constructor of operator calls from Python values, behind both the public builders and `build.call`."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, Protocol, TypeAlias

from relay.ir.attrs import AttributeKind, Attrs, freeze
from relay.ir.declaration import REQUIRED, Declaration
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr, Tuple
from relay.ir.op import Op, operators
from relay.ir.tuple_wrapper import TupleWrapper


class _ArrayLike(Protocol):
    def __array__(self) -> Any: ...


ExprLike: TypeAlias = Expr | TupleWrapper | float | Sequence[Any] | _ArrayLike
"""What Python may give as an operator's input."""

_PER_AXIS = ("dilation", "kernel_size", "output_padding", "output_size", "padding", "pool_size", "size", "strides")
"""The attributes that have an entry for each spatial axis, in an operator that declares a `spatial_rank`."""


def make(name: str, /, *inputs: Any, **attrs: Any) -> Call:
    """An untyped call of the operator `name`, or of its `dyn.` twin if an attribute is computed.

    Attributes get TVM's usual form: for `nn.conv2d`, `strides=2` is `(2, 2)` and `padding=(1, 1)` is `(1, 1, 1, 1)`.
    """
    op, args = Op.get(name), list(map(as_expr, inputs))
    for key, value in require_declaration(op).instead_of_none.items():
        if key in attrs and attrs[key] is None:
            attrs[key] = value
    if any(isinstance(value, Expr) for value in attrs.values()):
        op, args, attrs = _with_expressions(op, args, attrs)
    return Call(op, args, _in_usual_form(require_declaration(op), freeze(attrs)))


def require_declaration(op: Op) -> Declaration:
    assert op.declaration
    return op.declaration


def is_computed(value: object) -> bool:
    return isinstance(value, Expr) and not isinstance(value, Constant)


def as_expr(value: Any, dtype: str | None = None) -> Expr:
    """An input as an expression. Several expressions become a tuple; numbers and arrays become a constant."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, TupleWrapper):
        return Tuple(value)
    if isinstance(value, list | tuple) and any(isinstance(field, Expr) for field in value):
        return Tuple(value)
    if isinstance(value, Real | list | tuple) or hasattr(value, "__array__"):
        from relay.ir.python_values import make_constant_array

        return Constant(make_constant_array(value, dtype))
    raise RelayError(f"an operator's input must be an expression, not {value!r}")


def _with_expressions(op: Op, args: list[Expr], attrs: dict[str, Any]) -> tuple[Op, list[Expr], dict[str, Any]]:
    """Attributes that are expressions become values if they are constants, and otherwise inputs of the twin."""
    twins = (
        (each, twin)
        for each in operators().values()
        if (twin := require_declaration(each).twin) and twin.static == op.name
    )
    dynamic, twin = next(twins, (op, None))
    computed = [key for key, value in attrs.items() if is_computed(value)]
    for key in computed:
        if not twin or key not in twin.moved:
            raise RelayError(f"{op.name}: {key} must be a Python value or a constant, not an expression")
    if twin and (computed or (twin.takes_constants and any(isinstance(attrs.get(key), Expr) for key in twin.moved))):
        static, dtypes = require_declaration(op), dict(zip(twin.moved, twin.dtypes))
        moved = iter([as_expr(attrs.pop(key, static.attributes[key].default), dtypes.get(key)) for key in twin.moved])
        kept = dict(zip(static.inputs, args))
        op, args = dynamic, [kept[key] if key in kept else next(moved) for key in require_declaration(dynamic).inputs]
        attrs |= twin.left
    return op, args, {key: value.array if isinstance(value, Constant) else value for key, value in attrs.items()}


@lru_cache(maxsize=4096)
def _in_usual_form(declaration: Declaration, given: Attrs) -> Attrs:
    defaults = {key: each.default for key, each in declaration.attributes.items() if each.default is not REQUIRED}
    return Attrs({key: _attribute(declaration, key, value) for key, value in (defaults | given).items()})


def _attribute(declaration: Declaration, key: str, value: Any) -> Any:
    if isinstance(value, tuple) and any(isinstance(part, Expr) for part in value):
        raise RelayError(f"{declaration.name}: {key} cannot be a list of expressions; stack them into one tensor")
    if key not in declaration.attributes:
        return value  # The checker reports it.
    _, kind, default = declaration.attributes[key]
    rank = declaration.spatial_rank if key in _PER_AXIS else 0
    if not _accepts(kind, value):
        if value is None and default is not REQUIRED:
            value = default
        elif isinstance(value, Integral):
            repeated = (value,) * (rank or 1)
            value = repeated if _accepts(kind, repeated) else value
        elif isinstance(value, tuple) and len(value) == 1 and _accepts(kind, value[0]):
            value = value[0]
    is_short = key == "padding" and isinstance(value, tuple) and len(value) == rank
    return value * 2 if is_short and not declaration.short_padding else value


def _accepts(kind: AttributeKind, value: Any) -> bool:
    try:
        kind.convert(value)
    except ValueError:
        return False
    return True
