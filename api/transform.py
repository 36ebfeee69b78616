"""Passes. Each takes a module, checks its types, and returns a new one."""

from collections.abc import Callable, Iterable
from typing import Any

from relay.ir.errors import RelayError, suggestion
from relay.ir.gradient import gradient as gradient
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.passes.a_normal_form import to_a_normal_form
from relay.ir.passes.common_subexpressions import eliminate_common_subexpressions
from relay.ir.passes.dead_code import eliminate_dead_code
from relay.ir.passes.dynamic_to_static import dynamic_to_static
from relay.ir.passes.fold_constants import fold_constants
from relay.ir.passes.fuse_ops import LARGEST_GROUP, fuse_ops
from relay.ir.passes.graph_normal_form import to_graph_normal_form
from relay.ir.passes.manager import Pass, PassContext
from relay.ir.passes.manager import function_pass as function_pass
from relay.ir.passes.manager import module_pass as module_pass
from relay.ir.passes.mixed_precision import to_mixed_precision
from relay.ir.passes.simplify_inference import simplify_inference


def InferType() -> Pass:
    """Checks types, gives every node its `checked_type`, and writes in the omitted annotations."""
    return Pass(lambda mod, _: infer_module(mod), 0, "InferType")


def FoldConstant(fold_qnn: bool = False) -> Pass:
    """Computes what depends only on constants and known shapes. `qnn.*` operators stay, unless `fold_qnn`."""
    return Pass(lambda mod, _: fold_constants(mod, _evaluate, fold_qnn=fold_qnn), 2, "FoldConstant")


def DynamicToStatic() -> Pass:
    """Folds constants, and gives each `dyn.*` operator whose sizes are then known its static form."""
    return Pass(lambda mod, _: dynamic_to_static(mod, _evaluate), 2, "DynamicToStatic")


def SimplifyInference() -> Pass:
    """Writes batch, layer, instance, group and L2 normalisation as arithmetic, and removes dropout."""
    return Pass(lambda mod, _: simplify_inference(mod), 0, "SimplifyInference")


def DeadCodeElimination(inline_once: bool = False, ignore_impurity: bool = False) -> Pass:
    """Removes unused `let`s, and with `inline_once` those used once. With `ignore_impurity`, effects go as well."""

    def transform(mod: IRModule, _: PassContext) -> IRModule:
        return eliminate_dead_code(mod, inline_once=inline_once, ignore_impurity=ignore_impurity)

    return Pass(transform, 1, "DeadCodeElimination")


def EliminateCommonSubexpr(fskip: Callable[[Expr], object] | None = None) -> Pass:
    """Merges equal operator calls and projections, but for those that `fskip` accepts."""
    return Pass(lambda mod, _: eliminate_common_subexpressions(mod, fskip), 3, "EliminateCommonSubexpr")


def ToANormalForm() -> Pass:
    """Binds every intermediate value with a `let`, in the order of evaluation."""
    return Pass(lambda mod, _: to_a_normal_form(mod), 1, "ToANormalForm")


def ToGraphNormalForm() -> Pass:
    """Turns `let`s into shared nodes, but for those that recursion, effects or closures need."""
    return Pass(lambda mod, _: to_graph_normal_form(mod), 1, "ToGraphNormalForm")


def FuseOps(fuse_opt_level: int = -1) -> Pass:
    """Groups operators into functions marked `Primitive`. At level 0 each is alone, and -1 is the context's level."""

    def transform(mod: IRModule, context: PassContext) -> IRModule:
        level = context.opt_level if fuse_opt_level == -1 else fuse_opt_level
        return fuse_ops(mod, largest_group=context.config.get("relay.FuseOps.max_depth", LARGEST_GROUP) if level else 1)

    return Pass(transform, 0, "FuseOps")


def ToMixedPrecision(mixed_precision_type: str = "float16", missing_op_mode: int = 1) -> Pass:
    """Runs products, convolutions and the cheap operators around them in `mixed_precision_type`.

    An operator that is not built in is refused if `missing_op_mode` is 0, and left as it is if 1 (with a warning) or 2.
    """

    def transform(mod: IRModule, context: PassContext) -> IRModule:
        keep = context.config.get("relay.ToMixedPrecision.keep_orig_output_dtype", False)
        return to_mixed_precision(mod, mixed_precision_type, missing_op_mode=missing_op_mode, keep_result_dtype=keep)

    return Pass(transform, 0, "ToMixedPrecision")


class Sequential(Pass):
    """Runs, in order, those of `passes` that the current `PassContext` enables."""

    def __init__(
        self,
        passes: Iterable[Pass] | None = None,
        opt_level: int = 0,
        name: str = "sequential",
        required: Iterable[str] | None = None,
    ) -> None:
        super().__init__(self._run, opt_level, name, required)
        self.passes = list(passes or ())
        for each in self.passes:
            if not isinstance(each, Pass):
                raise RelayError(f"Sequential takes passes, such as FoldConstant(), not {each!r}")

    def _run(self, mod: IRModule, context: PassContext) -> IRModule:
        for each in self.passes:
            if context.enables(each.info):
                for step in (*map(pass_named, each.info.required), each):
                    mod = step(mod)
        return mod


PASSES: dict[str, Callable[[], Pass]] = {
    create.__name__: create
    for create in (
        DeadCodeElimination,
        DynamicToStatic,
        EliminateCommonSubexpr,
        FoldConstant,
        FuseOps,
        InferType,
        SimplifyInference,
        ToANormalForm,
        ToGraphNormalForm,
        ToMixedPrecision,
    )
}


def pass_named(name: str) -> Pass:
    """The pass called `name`, with its default options."""
    if name not in PASSES:
        raise RelayError(f"unknown pass {name}{suggestion(name, PASSES) or '; the passes are ' + ', '.join(PASSES)}")
    return PASSES[name]()


def _evaluate(call: Call) -> Any:
    import numpy as np

    from relay.interp.operation import straight_line

    with np.errstate(all="ignore"):
        return straight_line((), call)()
