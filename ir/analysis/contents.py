"""What an expression holds: its variables, dtypes and operators."""

from collections import Counter
from collections.abc import Callable, Iterable

from relay.ir.analysis.cost import call_macs
from relay.ir.dims import Dim
from relay.ir.inference import infer_expr
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, Var
from relay.ir.op import Op
from relay.ir.scopes import Scopes
from relay.ir.traversal import post_order
from relay.ir.types import FuncType, TensorType, Type, TypeVar
from relay.ir.variables import bound_by


def post_order_visit(expr: Expr, fvisit: Callable[[Expr], object]) -> None:
    """Calls `fvisit` once on every node, after its parts."""
    for node in post_order(expr):
        fvisit(node)


def all_vars(expr: Expr) -> list[Var]:
    """Every variable that `expr` uses or binds, in the order of evaluation."""
    return [node for node in post_order(expr) if isinstance(node, Var)]


def bound_vars(expr: Expr) -> list[Var]:
    """The variables that the functions, `let`s and patterns of `expr` bind."""
    bound = {var for node in post_order(expr) for var in bound_by(node)}
    return [var for var in all_vars(expr) if var in bound]


def well_formed(expr: Expr) -> bool:
    """Whether no variable is bound twice or used outside the scope that binds it. Free variables are allowed."""
    return Scopes(expr).find_misbound() is None


def check_constant(expr: Expr) -> bool:
    """Whether `expr` is a constant, or a tuple of nothing else."""
    return all(isinstance(node, Constant | Tuple) for node in post_order(expr))


def all_type_vars(expr: Expr | Type, mod: IRModule | None = None) -> list[TypeVar]:
    """Every type variable that is written in an expression or a type."""
    return list(dict.fromkeys(part for part in _written_types(expr) if isinstance(part, TypeVar)))


def bound_type_vars(expr: Expr | Type, mod: IRModule | None = None) -> list[TypeVar]:
    """The type parameters of the functions and function types within an expression or a type."""
    binders = [*(post_order(expr) if isinstance(expr, Expr) else ()), *_written_types(expr)]
    bound = {var for each in binders if isinstance(each, Function | FuncType) for var in each.type_params}
    return [var for var in all_type_vars(expr) if var in bound]


def free_type_vars(expr: Expr | Type, mod: IRModule | None = None) -> list[TypeVar]:
    bound = set(bound_type_vars(expr))
    return [var for var in all_type_vars(expr) if var not in bound]


def all_dtypes(expr: Expr) -> set[str]:
    """The dtypes in the annotations and constants of `expr`, and in the types that are known of its nodes."""
    known = (part for ty in {node.known_type for node in post_order(expr)} if ty for part in ty.walk())
    return {part.dtype for part in (*_written_types(expr), *known) if isinstance(part, TensorType)}


def list_op_freqs(mod: IRModule) -> dict[str, int]:
    """For each operator, how many calls of it `@main` has."""
    calls = (node for node in post_order(mod["main"]) if isinstance(node, Call))
    return dict(Counter(call.op.name for call in calls if isinstance(call.op, Op)))


def get_total_mac_number(expr: Expr) -> Dim:
    """The multiply-accumulates of the convolutions and matrix products that are written in `expr`."""
    typed = expr if expr.known_type else infer_expr(expr)
    return sum(call_macs(node) for node in post_order(typed) if isinstance(node, Call))


def _written_types(root: Expr | Type) -> list[Type]:
    """The types written in `root`, and all that is within them."""
    written = [root] if isinstance(root, Type) else [ty for node in post_order(root) for ty in _annotations(node) if ty]
    parts = (part for ty in dict.fromkeys(written) for part in ty.walk())
    return [each for part in parts for each in (part, *(part.type_params if isinstance(part, FuncType) else ()))]


def _annotations(node: Expr) -> Iterable[Type | None]:
    if isinstance(node, Function):
        return *node.type_params, node.ret_type
    return (node.type_annotation,) if isinstance(node, Var) else node.given_type_args if isinstance(node, Call) else ()
