"""Reductions and scans."""

from collections.abc import Callable
from functools import partial

from relay.frontend.onnx_import.control import select
from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import equal, reshape, squeeze, take, where
from relay.frontend.onnx_import.values import ShapedExpr, op, vector
from relay.ir import dims, dtypes
from relay.ir.attrs import Ints


def _real(data: ShapedExpr) -> ShapedExpr:
    return data.widen_float() if dtypes.is_float(data.dtype) else data.cast("float64")


def _log_sum_exp(data: ShapedExpr, axes: Ints, keepdims: bool) -> ShapedExpr:
    peak = _reduce("max", data, axes, True)
    peak = where(op("isfinite", peak), peak, 0)
    result = op("log", _reduce("sum", op("exp", data - peak), axes, True)) + peak
    return result if keepdims else squeeze(result, *axes)


def _reduce(name: str, data: ShapedExpr, axes: Ints, keepdims: bool) -> ShapedExpr:
    # To Relay, no axes means all of them.
    return op(name, data, axis=axes, keepdims=keepdims) if axes else data


def _squared(data: ShapedExpr) -> ShapedExpr:
    return data * data


def magnitude(data: ShapedExpr) -> ShapedExpr:
    """`abs` for a norm, whose slope at 0 is 0."""
    return data * op("sign", data) if dtypes.is_float(data.dtype) else op("abs", data)


def root(sums: ShapedExpr, degree: float = 2) -> ShapedExpr:
    """The last step of a norm. Its slope at 0 is 0 and not infinite, so a row of zeros gives no NaN gradient."""
    is_zero = equal(sums, 0)
    positive = where(is_zero, 1, sums)
    return where(is_zero, 0, op("sqrt", positive) if degree == 2 else op("power", positive, 1 / degree))


_REDUCTIONS: dict[str, Callable[..., ShapedExpr]] = {
    "ReduceL1": lambda data, *how: _reduce("sum", magnitude(data), *how),
    "ReduceL2": lambda data, *how: root(_reduce("sum", _squared(_real(data)), *how)),
    "ReduceLogSum": lambda data, *how: op("log", _reduce("sum", _real(data), *how)),
    "ReduceLogSumExp": lambda data, *how: _log_sum_exp(_real(data), *how),
    "ReduceMax": lambda data, *how: _reduce("any" if data.dtype == "bool" else "max", data, *how),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceMin": lambda data, *how: _reduce("all" if data.dtype == "bool" else "min", data, *how),
    "ReduceProd": partial(_reduce, "prod"),
    "ReduceSum": partial(_reduce, "sum"),
    "ReduceSumSquare": lambda data, *how: _reduce("sum", _squared(data.widen_float()), *how),
}


def _reduction(
    reduce: Callable[..., ShapedExpr],
    data: ShapedExpr,
    axes: Ints = (),
    *,
    keepdims: int,
    noop_with_empty_axes: int = 0,
) -> ShapedExpr:
    chosen = dims.normalize_axes(axes if axes or noop_with_empty_axes else range(data.rank), data.rank)
    return reduce(data, chosen, bool(keepdims)).cast(data.dtype)


def _position(name: str, data: ShapedExpr, *, axis: int, keepdims: int, select_last_index: int = 0) -> ShapedExpr:
    found = op(name, data, axis=[axis], keepdims=bool(keepdims), select_last_index=bool(select_last_index))
    return found.cast("int64")


def _scan(name: str, x: ShapedExpr, axis: ShapedExpr, *, exclusive: int, reverse: int) -> ShapedExpr:
    def over(known: Size) -> ShapedExpr:
        flip = partial(op, "reverse", axis=known) if reverse else lambda data: data
        return flip(op(name, flip(x), axis=known, exclusive=bool(exclusive)))

    if axis.array is not None:
        return over(axis.item())
    # The result has one type whatever the axis, so the run can choose.
    result, chosen = over(0), take(vector(range(x.rank)), reshape(axis, []))
    for other in range(1, x.rank):
        result = select(equal(chosen, other), over(other), result)
    return result


for _name, _function in _REDUCTIONS.items():
    converts(_name)(partial(_reduction, _function))
converts("ArgMax")(partial(_position, "argmax"))
converts("ArgMin")(partial(_position, "argmin"))
converts("CumSum")(partial(_scan, "cumsum"))
converts("CumProd")(partial(_scan, "cumprod"))
