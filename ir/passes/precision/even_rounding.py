"""Quantizing with halves rounded to even, as ONNX does and `qnn.quantize` does not.

An import writes `qnn.quantize((x / scale + NO_FRACTION - NO_FRACTION) * scale, scale, zero_point)`.
"""

from relay.ir.build import call
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name

NO_FRACTION = 1.5 * 2**23
"""A float32 this large has no bits for a fraction, so adding it rounds as IEEE does: halves go to even."""


def recover_plain_quantize(node: Call) -> Expr | None:
    """If `node` is such a call, the `qnn.quantize` of `x` itself, which differs only at halves."""
    if op_name(node) != "qnn.quantize" or not isinstance(scale := node.args[1], Constant):
        return None
    data, constants = node.args[0], []
    for names in (["multiply"], ["subtract"], ["add"], ["divide", "multiply"]):
        if not (isinstance(data, Call) and op_name(data) in names and isinstance(data.args[1], Constant)):
            return None
        constants.append(data.args[1].array)
        first_step, data = op_name(data), data.args[0]
    import numpy as np

    factor, *shifts, divisor = constants
    # `DivToMul` may have been here.
    is_undone = np.array_equal(divisor, factor if first_step == "divide" else np.reciprocal(factor))
    is_rounded = all(np.array_equal(shift, NO_FRACTION) for shift in shifts)
    is_same = np.array_equal(factor.ravel(), scale.array.ravel()) and data.checked_type == node.args[0].checked_type
    return call("qnn.quantize", data, *node.args[1:], **node.attrs) if is_undone and is_rounded and is_same else None
