"""Parts of a module's `@main`, taken out of it."""

from collections import Counter

from relay.ir.callees import callees, callees_first
from relay.ir.equality import structural_hash
from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, GlobalVar, Tuple, TupleGetItem
from relay.ir.op import Op, op_name
from relay.ir.passes.fuse_ops import FuseOps
from relay.ir.passes.simplify_inference import SimplifyInference
from relay.ir.traversal import post_order, reachable
from relay.ir.variables import as_function


def extract_intermediate_expr(mod: IRModule, expr_id: int) -> IRModule:
    """A module that computes one of the calls, tuples and fields of `@main`, counted in the order of evaluation."""
    steps = [node for node in post_order(mod["main"]) if isinstance(node, Call | Tuple | TupleGetItem)]
    require(0 <= expr_id < len(steps), f"there is no expression {expr_id}: @main has {len(steps)}")
    step = steps[expr_id]
    used = callees_first(mod, [name for name in callees(as_function(step)) if name in mod])
    return IRModule.from_expr(step, {name: mod[name] for name in used}, mod.type_definitions)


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
            region = reachable(node.children[:1], _float_operands)
            if all(isinstance(each, Constant | Tuple | TupleGetItem) or op_name(each) for each in region):
                counts.update(name for name in map(op_name, region) if name and name != "qnn.dequantize")
    return dict(counts)


def _float_operands(node: Expr) -> list[Expr]:
    return [] if op_name(node) == "qnn.dequantize" else [each for each in node.children if not isinstance(each, Op)]
