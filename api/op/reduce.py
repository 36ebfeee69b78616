"""Builders of reductions. An `axis` is one axis, several, or None for all."""

from collections.abc import Sequence

from relay.expr import TupleWrapper
from relay.ir.builders import make
from relay.ir.nodes import Expr, Tuple
from relay.op.signatures import builder, publish

_Axes = int | Sequence[int] | None

all = builder("all")
any = builder("any")
max = builder("max")
mean = builder("mean")
min = builder("min")
prod = builder("prod")
sum = builder("sum")
argmax = builder("argmax", "data axis keepdims exclude select_last_index")
argmin = builder("argmin", "data axis keepdims exclude select_last_index")


def variance(
    data: Expr,
    axis: _Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
    with_mean: Expr | None = None,
) -> Expr:
    """The mean squared distance from the mean, or from `with_mean`. `unbiased` divides by one less than the count."""
    centre = mean(data, axis, True, exclude) if with_mean is None else with_mean
    return make("variance", data, centre, axis=axis, keepdims=keepdims, exclude=exclude, unbiased=unbiased)


def std(data: Expr, axis: _Axes = None, keepdims: bool = False, exclude: bool = False, unbiased: bool = False) -> Expr:
    """The square root of `variance`."""
    return make("sqrt", variance(data, axis, keepdims, exclude, unbiased))


def mean_variance(
    data: Expr, axis: _Axes = None, keepdims: bool = False, exclude: bool = False, unbiased: bool = False
) -> TupleWrapper:
    """`mean` and `variance`."""
    centre = mean(data, axis, True, exclude)
    spread = variance(data, axis, keepdims, exclude, unbiased, centre)
    if not keepdims:
        # With `exclude`, which axes to drop depends on a rank that is not known yet.
        centre = mean(data, axis, False, True) if exclude else make("squeeze", centre, axis=axis)
    return TupleWrapper(Tuple((centre, spread)), 2)


def mean_std(data: Expr, axis: _Axes = None, keepdims: bool = False, exclude: bool = False) -> TupleWrapper:
    """`mean` and `std`."""
    centre, spread = mean_variance(data, axis, keepdims, exclude).astuple().children
    return TupleWrapper(Tuple((centre, make("sqrt", spread))), 2)


def logsumexp(data: Expr, axis: _Axes = None, keepdims: bool = False) -> Expr:
    """`log(sum(exp(data)))`, computed so that it does not overflow."""
    greatest = max(data, axis, True)
    result = make("log", sum(make("exp", data - greatest), axis, True)) + greatest
    return result if keepdims else make("squeeze", result, axis=axis)


__all__ = publish(globals())
