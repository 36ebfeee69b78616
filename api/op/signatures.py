"""How a builder with TVM's signature is generated from an operator's declaration."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, cleandoc
from typing import Any

from relay.ir.builders import make, require_declaration
from relay.ir.declaration import REQUIRED, Declaration
from relay.ir.op import Op
from relay.ir.tuple_wrapper import TupleWrapper

OperatorBuilder = Callable[..., Any]


def builder(name: str, parameters: str = "...", /, *, results: int = 0, **defaults: Any) -> OperatorBuilder:
    """The builder of the operator `name`. Its parameters are the operator's inputs and attributes.

    `parameters` gives their order where it differs: `...` stands for those not named, and `kernel:weight` calls the
    operator's `weight` by the name `kernel`. `defaults` replaces the operator's defaults, also of attributes that are
    left out. All that comes before a parameter with no default has none either. An operator with several `results`
    gives a `TupleWrapper`.
    """
    declaration = require_declaration(Op.get(name))
    roles = _assign_roles(declaration, parameters)
    signature = _make_signature(declaration, roles, defaults)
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
    vars(build).update(__signature__=signature, roles=roles, declaration=declaration, results=results)
    return build


def _assign_roles(declaration: Declaration, parameters: str) -> dict[str, str]:
    """For each parameter of a builder, in order, the input or attribute that it gives."""
    pairs = [(entry.split(":")[0], entry.split(":")[-1]) for entry in parameters.split()]
    named = {role for _, role in pairs}
    others = [(key, key) for key in (*declaration.inputs, *declaration.attributes) if key not in named]
    return dict(each for pair in pairs for each in (others if pair[0] == "..." else [pair]))


def _make_signature(declaration: Declaration, roles: Mapping[str, str], defaults: Mapping[str, Any]) -> Signature:
    own = {key: attribute.default for key, attribute in declaration.attributes.items()}
    values = [defaults.get(key, own.get(role, REQUIRED)) for key, role in roles.items()]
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
