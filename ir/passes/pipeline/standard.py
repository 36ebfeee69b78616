"""The passes that TVM applies before it compiles, as far as they do not depend on a target."""

from relay.ir.passes.pipeline.sequential import Sequential
from relay.ir.passes.table import create_pass

_STANDARD = (
    "RemoveUnusedFunctions ToBasicBlockNormalForm qnn.Legalize qnn.CanonicalizeOps Legalize SimplifyInference "
    "EliminateCommonSubexpr CombineParallelConv2D CombineParallelDense CombineParallelBatchMatmul FoldConstant "
    "FoldScaleAxis SimplifyExpr CanonicalizeOps FlattenAtrousConv FastMath FoldConstant FuseOps"
)


def make_standard_pipeline() -> Sequential:
    """The current `PassContext` says which of them run."""
    return Sequential(map(create_pass, _STANDARD.split()), name="standard")
