"""Turns float arithmetic between `qnn.dequantize` and `qnn.quantize` into integer arithmetic."""

from collections.abc import Iterable
from functools import partial

from relay.ir.module import IRModule
from relay.ir.passes.precision.even_rounding import recover_plain_quantize
from relay.ir.passes.rewriter import rewrite_calls, rewrite_module
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0, required=["DivToMul"])
def FakeQuantizationToInteger(
    module: IRModule, hard_fail: bool = False, use_qat: bool = False, optional_qnn_ops: Iterable[str] | None = None
) -> IRModule:
    """Computes in integers each region that starts at `qnn.dequantize`s and ends in a `qnn.quantize`.

    A result moves by at most two steps. A region that cannot be converted so is left, or with `hard_fail` is an error.
    With `use_qat`, its start is still converted. `nn.softmax` is converted only if in `optional_qnn_ops`.
    """
    from relay.ir.passes.precision.fake_quantization.regions import Integerizer  # It needs NumPy.

    optional = {optional_qnn_ops} if isinstance(optional_qnn_ops, str) else set(optional_qnn_ops or ())
    module = rewrite_calls(module, recover_plain_quantize)
    # The narrow operators go first. The regions for which they round too much get a second try.
    module = rewrite_module(module, partial(Integerizer, optional=optional))
    precise = partial(Integerizer, optional=optional, is_precise=True, hard_fail=hard_fail, use_qat=use_qat)
    return rewrite_module(module, precise)
