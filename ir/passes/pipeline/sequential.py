"""Pipelines of passes."""

from collections.abc import Iterable
from contextvars import ContextVar

from relay.ir.errors import RelayError, RelayTypeError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.passes.pipeline.manager import Pass, PassContext, blame, is_well_typed
from relay.ir.passes.table import create_pass

_trail: ContextVar[list[tuple[str, IRModule]]] = ContextVar("trail")
"""What each pass has given since the last module that had its types. A pipeline shares it with those within it."""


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
        enabled = (each for each in self.passes if context.enables(each.info))
        return run_in_order((step for each in enabled for step in (*map(create_pass, each.info.required), each)), mod)


def run_in_order(passes: Iterable[Pass], module: IRModule, *, check: bool = False) -> IRModule:
    """A type error that one pass leaves and a later one finds, or that `check` finds at the end, names the first."""
    trail = _trail.get(None) or [("", module)]
    token = _trail.set(trail)
    try:
        for each in passes:
            module = each(module)
            if all(function.known_type for function in module.functions.values()):
                trail.clear()
            trail.append((each.info.name, module))
        if check:
            infer_module(module)
    except RelayTypeError as error:
        if culprit := next((name for name, result in trail if not is_well_typed(result)), ""):
            blame(error, "after", culprit)
        raise
    finally:
        _trail.reset(token)
    return module


_STANDARD = (
    "RemoveUnusedFunctions ToBasicBlockNormalForm qnn.Legalize qnn.CanonicalizeOps Legalize SimplifyInference "
    "EliminateCommonSubexpr CombineParallelConv2D CombineParallelDense CombineParallelBatchMatmul FoldConstant "
    "FoldScaleAxis SimplifyExpr CanonicalizeOps FlattenAtrousConv FastMath FoldConstant FuseOps"
)


def make_standard_pipeline() -> Sequential:
    """The passes that TVM applies before it compiles for any target. The current `PassContext` says which run."""
    return Sequential(map(create_pass, _STANDARD.split()), name="standard")
