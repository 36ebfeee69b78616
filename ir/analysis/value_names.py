"""The names by which a user can point at a value of a program."""

from collections.abc import Mapping

from relay.ir.errors import RelayError, suggest_name
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function, Let
from relay.ir.source import Span
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, TupleType


def collect_named_values(module: IRModule, *, in_text: bool = True) -> dict[str, Expr]:
    """The tensors and tuples of a checked module, by each name that they have.

    That is a layer's name, which means its last call; what an imported model calls a tensor; and, if `in_text`, a `%12`
    or a `let` of the file, without the `%`. Each kind wins over those before it, and @main over other functions.
    But where a layer is called `12`, as old exporters have it, the file's `%12` keeps its `%`.
    """
    values = _list_values(module)
    tensors = {name: node for node, span in values for name in getattr(span, "tensor_names", ())}
    named = find_layer_results(module) | tensors
    bound = {name: node for node, span in values if in_text and (name := span.binding_name)}
    taken = {name for name, node in bound.items() if name.isdecimal() and named.get(name, node) is not node}
    return named | {f"%{name}" if name in taken else name: node for name, node in bound.items()}


def find_layer_results(module: IRModule) -> dict[str, Expr]:
    """The result of each layer."""
    return {name: node for node, span in _list_values(module) if (name := span.layer)}


def _list_values(module: IRModule) -> list[tuple[Expr, Span]]:
    functions = sorted(module.functions.items(), key=lambda item: item[0].name_hint == "main")
    order = post_order(*(function for _, function in functions))
    return [(node, node.span) for node in order if node.span and node.children and _is_value(node)]


def _is_value(node: Expr) -> bool:
    return isinstance(node.known_type, TensorType | TupleType) and not isinstance(node, Function | Let)


def find_value(name: str, values: Mapping[str, Expr]) -> Expr:
    """The one of `values` that is called `name`, which may have a `%`."""
    for key in name, name.removeprefix("%"), name.removeprefix("%").strip('"'):
        if key in values:
            return values[key]
    bare = name.removeprefix("%")
    # TFLite joins the names of the operators that it has fused.
    joined = [each for each in values if each.startswith(f"{bare};")]
    hint = f"; did you mean {joined[0]}?" if joined else "" if bare.isdecimal() else suggest_name(bare, values)
    raise RelayError(f"no layer, and no tensor or tuple that the program computes and uses, is called {name}{hint}")
