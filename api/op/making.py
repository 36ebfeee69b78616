"""How a builder turns Python arguments into a call, and how one is generated from an operator's declaration."""

import re
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, cleandoc
from numbers import Integral, Real
from typing import Any

from relay.expr import TupleWrapper, const
from relay.ir.attrs import Kind, freeze
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr, Tuple
from relay.ir.op import REQUIRED, Declaration, Op

Builder = Callable[..., Any]

_DYNAMIC: dict[str, dict[str, str | None]] = {
    "broadcast_to": {"shape": None},
    "expand_dims": {"axis": None},
    "full": {"shape": None},
    "image.resize2d": {"size": "int64", "roi": "float32"},
    "nn.pad": {"pad_width": None},
    "nn.upsampling": dict.fromkeys(("scale_h", "scale_w"), "float64"),
    "nn.upsampling3d": dict.fromkeys(("scale_d", "scale_h", "scale_w"), "float64"),
    "one_hot": {"depth": None},
    "ones": {"shape": None},
    "reshape": {"newshape": None},
    "sparse_to_dense": {"output_shape": None},
    "squeeze": {"axis": None},
    "strided_slice": dict.fromkeys(("begin", "end", "strides")),
    "tile": {"reps": None},
    "topk": {"k": None},
    "zeros": {"shape": None},
}
"""The attributes that are inputs of an operator's `dyn.` form, each with the dtype that a Python value takes there."""

_PLACEHOLDERS: dict[str, dict[str, object]] = {
    "image.resize2d": {"size": (), "roi": ()},
    "nn.pad": {"pad_width": ()},
    "nn.upsampling": dict.fromkeys(("scale_h", "scale_w"), 0),
    "nn.upsampling3d": dict.fromkeys(("scale_d", "scale_h", "scale_w"), 0),
    "one_hot": {"depth": 0},
    "squeeze": {"axis": ()},
}
"""What TVM's builders leave in those attributes, where it is not the default."""

_KEEPS_CONSTANTS = ("expand_dims", "sparse_to_dense")
"""The operators for which, in TVM, even a constant picks the `dyn.` form."""

_PER_AXIS = ("dilation", "kernel_size", "output_padding", "output_size", "padding", "pool_size", "size", "strides")
_SHORT_PADDING = re.compile(r"nn\.conv1d_transpose|nn\.correlation|.*_grad|image\..*|qnn\.avg_pool2d")
"""The operators whose calls keep one padding for both ends of an axis, as TVM's builders leave it."""


def make(name: str, /, *inputs: Any, **attrs: Any) -> Call:
    """A call of the operator `name`, or of its `dyn.` form if an attribute is an expression other than a constant."""
    declaration = _declaration(name)
    for key, value in (("exclusive", False), ("roi", (0.0, 0.0) * _spatial_rank(name))):
        if key in attrs and attrs[key] is None:
            attrs[key] = value
    args = list(map(as_expr, inputs))
    computed = [key for key, value in attrs.items() if is_computed(value)]
    for key in computed:
        if key not in _DYNAMIC.get(name, ()):
            raise RelayError(f"{name}: {key} must be a Python value or a constant, not an expression")
    if computed or (name in _KEEPS_CONSTANTS and any(isinstance(attrs[key], Expr) for key in _DYNAMIC[name])):
        moved = (as_expr(attrs.pop(key), dtype) for key, dtype in _DYNAMIC[name].items())
        static_inputs = dict(zip(declaration.inputs, args))
        declaration = _declaration(f"dyn.{name}")
        args = [static_inputs[key] if key in static_inputs else next(moved) for key in declaration.inputs]
        attrs |= _PLACEHOLDERS.get(name, {})
    values = {key: _attribute(declaration, key, value) for key, value in attrs.items()}
    return Call(Op.get(declaration.name), args, values)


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
        return const(value, dtype)
    raise RelayError(f"an operator's input must be an expression, not {value!r}")


def _declaration(name: str) -> Declaration:
    declaration = Op.get(name).declaration
    assert declaration
    return declaration


def _attribute(declaration: Declaration, key: str, given: Any) -> Any:
    value = freeze(given.array if isinstance(given, Constant) else given)
    if isinstance(value, tuple) and any(isinstance(part, Expr) for part in value):
        raise RelayError(f"{declaration.name}: {key} cannot be a list of expressions; stack them into one tensor")
    _, kind, default = declaration.attributes[key]
    rank = _spatial_rank(declaration.name)
    if not _accepts(kind, value):
        if value is None and default is not REQUIRED:
            value = default
        elif isinstance(value, Integral):
            repeated = (value,) * (rank if key in _PER_AXIS else 1)
            value = repeated if _accepts(kind, repeated) else value
        elif isinstance(value, tuple) and len(value) == 1 and _accepts(kind, value[0]):
            value = value[0]
    if key == "padding" and isinstance(value, tuple) and len(value) == rank:
        return value if _SHORT_PADDING.fullmatch(declaration.name) else value * 2
    return value


def _spatial_rank(name: str) -> int:
    found = re.search(r"(\d)d", name)
    return int(found[1]) if found else 2 if name == "nn.correlation" else 1


def _accepts(kind: Kind, value: Any) -> bool:
    try:
        kind.convert(value)
    except ValueError:
        return False
    return True


def builder(name: str, parameters: str = "...", /, *, results: int = 0, **defaults: Any) -> Builder:
    """The builder of the operator `name`. Its parameters are the operator's inputs and attributes.

    `parameters` gives their order where it differs: `...` stands for those not named, and `kernel:weight` calls the
    operator's `weight` by the name `kernel`. `defaults` replaces the operator's defaults, also of attributes that are
    left out. All that comes before a parameter with no default has none either. An operator with several `results`
    gives a `TupleWrapper`.
    """
    declaration = _declaration(name)
    roles = _roles(declaration, parameters)
    signature = _signature(declaration, roles, defaults)
    fixed = {key: value for key, value in defaults.items() if key not in roles}

    def build(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{build.__name__}() {error}") from None
        bound.apply_defaults()
        given = fixed | {roles[key]: value for key, value in bound.arguments.items()}
        call = make(name, *[given.pop(key) for key in declaration.inputs], **given)
        return TupleWrapper(call, results) if results else call

    build.__doc__ = cleandoc(declaration.doc)
    build.__signature__ = signature  # type: ignore[attr-defined]
    return build


def _roles(declaration: Declaration, parameters: str) -> dict[str, str]:
    """For each parameter of a builder, in order, the input or attribute that it gives."""
    pairs = [(entry.split(":")[0], entry.split(":")[-1]) for entry in parameters.split()]
    named = {role for _, role in pairs}
    others = [(key, key) for key in (*declaration.inputs, *declaration.attributes) if key not in named]
    return dict(each for pair in pairs for each in (others if pair[0] == "..." else [pair]))


def _signature(declaration: Declaration, roles: Mapping[str, str], defaults: Mapping[str, Any]) -> Signature:
    declared = {key: attribute.default for key, attribute in declaration.attributes.items()}
    values = [defaults.get(key, declared.get(role, REQUIRED)) for key, role in roles.items()]
    required = max((position for position, value in enumerate(values, 1) if value is REQUIRED), default=0)
    values[:required] = [Parameter.empty] * required
    return Signature(
        [Parameter(key, Parameter.POSITIONAL_OR_KEYWORD, default=each) for key, each in zip(roles, values)]
    )


def publish(namespace: Mapping[str, Any]) -> list[str]:
    """Gives the generated builders of a module their names, and lists all its builders for `__all__`."""
    home = namespace["__name__"]
    for name, value in namespace.items():
        if getattr(value, "__qualname__", "") == "builder.<locals>.build":
            value.__module__, value.__name__, value.__qualname__ = home, name, name
    return [name for name, value in namespace.items() if name[0] != "_" and getattr(value, "__module__", "") == home]
