"""Parts of a module's `@main`, taken out of it."""

from collections import Counter
from collections.abc import Sequence

from relay.ir.analysis.call_graph import list_callees, sort_callees_first
from relay.ir.analysis.effects import Effects
from relay.ir.build import with_lets
from relay.ir.equality import structural_hash
from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, GlobalVar, Let, Tuple, TupleGetItem, Var
from relay.ir.op import Op, op_name
from relay.ir.passes.algebra.substitutions import SimplifyInference
from relay.ir.passes.normal_forms.a_normal_form import name_nodes
from relay.ir.passes.partitioning.fuse_ops import FuseOps
from relay.ir.rewrites.binding import substitute_nodes
from relay.ir.rewrites.copies import copy_with_fresh_vars
from relay.ir.traversal import post_order, reachable
from relay.ir.variables import as_function


def extract_intermediate_expr(mod: IRModule, expr_id: int) -> IRModule:
    """A module that computes one of the calls, tuples and fields of `@main`, counted in the order of evaluation.

    Its inputs are the parameters that it needs, in the order of their first use. Within a local function or the arm of
    a `match`, the variables which that binds are inputs too.
    """
    steps = [node for node in post_order(mod["main"]) if isinstance(node, Call | Tuple | TupleGetItem)]
    require(0 <= expr_id < len(steps), f"there is no expression {expr_id}: @main has {len(steps)}")
    step = _add_needed_lets(mod, steps[expr_id])
    used = sort_callees_first(mod, [name for name in list_callees(as_function(step)) if name in mod])
    return IRModule.from_expr(step, {name: mod[name] for name in used}, mod.type_definitions)


def _add_needed_lets(mod: IRModule, step: Expr) -> Expr:
    """`step` after the `let`s that it uses. If it depends on an effect, it follows every effect that came before it."""
    result, effects = Var("result"), Effects(mod)
    marked = substitute_nodes(mod["main"], {step: Let(result, step, result)})
    assert isinstance(marked, Function)
    effects.include(marked)
    flat = name_nodes(effects.scopes[marked], effects.__contains__)
    effects.include(flat)
    scopes = effects.scopes[flat]
    scope_of, values = dict(scopes.bindings), scopes.let_values
    earlier: dict[Expr, Expr] = {
        var: values[var] for var, scope in scopes.bindings if var in values and scope.encloses(scope_of[result])
    }
    body = earlier.pop(result)

    def needs(node: Expr) -> Sequence[Expr]:
        return [earlier[node]] if node in earlier else node.children

    needed = set(reachable([body], needs))
    if any(node in effects for node in needed):
        needed.update(reachable([var for var, value in earlier.items() if value in effects], needs))
    # A recursive function may hold the step itself, whose inputs it must not bind.
    lets = [(var, earlier[var]) for var, _ in scopes.bindings if var in earlier and var in needed]
    return with_lets(
        [(var, copy_with_fresh_vars(each) if isinstance(each, Function) else each) for var, each in lets], body
    )


def extract_fused_functions(mod: IRModule) -> dict[GlobalVar, Function]:
    """The distinct functions that `SimplifyInference` and `FuseOps` make of `@main`, named by their structural hash."""
    fused = post_order(FuseOps(3)(SimplifyInference()(mod))["main"])
    functions = (node for node in fused if isinstance(node, Function) and node.attrs.get("Primitive"))
    return {GlobalVar(str(key)): each for key, each in {structural_hash(each): each for each in functions}.items()}


def list_fake_quantized_op_freqs(mod: IRModule) -> dict[str, int]:
    """For each operator, how many of its calls in `@main` compute a `qnn.quantize`'s input from `qnn.dequantize`s."""
    counts: Counter[str] = Counter()
    for node in post_order(mod["main"]):
        if op_name(node) == "qnn.quantize":
            region = reachable(node.children[:1], _list_float_operands)
            if all(isinstance(each, Constant | Tuple | TupleGetItem) or op_name(each) for each in region):
                counts.update(name for name in map(op_name, region) if name and name != "qnn.dequantize")
    return dict(counts)


def _list_float_operands(node: Expr) -> list[Expr]:
    return [] if op_name(node) == "qnn.dequantize" else [each for each in node.children if not isinstance(each, Op)]
