"""Elementwise operators. At a kink, `abs`, `nn.relu` and `clip` take TVM's slope, and ties share equally."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from relay.ir.build import call, const_like, tensor_type
from relay.ir.gradient.like import sum_like
from relay.ir.gradient.rule import GradientRule, no_gradient, rule
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.ops.random import DRAWS

no_gradient("ceil", "floor", "round", "sign", "trunc", "floor_divide", "trunc_divide", "ones_like", "zeros_like")
no_gradient("logical_and", "logical_not", "logical_or", "logical_xor", *DRAWS)


def keep_where(condition: Expr, grad: Expr) -> Expr:
    return call("where", condition, grad, const_like(0, grad))


def dropped_where(condition: Expr, grad: Expr) -> Expr:
    return call("where", condition, const_like(0, grad), grad)


def is_zero(data: Expr) -> Expr:
    return call("equal", data, const_like(0, data))


def one_where(condition: Expr, data: Expr) -> Expr:
    return call("where", condition, const_like(1, data), data)


# Each takes the gradient g of the result, the result y and the input x.
_UNARY: dict[str, Callable[[Expr, Expr, Expr], Expr]] = {
    "abs": lambda g, y, x: call("where", x < 0, -g, g),
    "acos": lambda g, y, x: -g * call("rsqrt", (1 - x) * (1 + x)),
    "acosh": lambda g, y, x: g * call("rsqrt", x - 1) * call("rsqrt", x + 1),
    "asin": lambda g, y, x: g * call("rsqrt", (1 - x) * (1 + x)),
    "asinh": lambda g, y, x: g / call("cosh", y),
    "atan": lambda g, y, x: g / (1 + x * x),
    "atanh": lambda g, y, x: g / ((1 - x) * (1 + x)),
    "cos": lambda g, y, x: -g * call("sin", x),
    "cosh": lambda g, y, x: g * call("sinh", x),
    "erf fast_erf": lambda g, y, x: g * (call("exp", -x * x) * (2 / math.sqrt(math.pi))),
    "exp fast_exp": lambda g, y, x: g * y,
    "log": lambda g, y, x: g / x,
    "log10": lambda g, y, x: g / x / math.log(10),
    "log2": lambda g, y, x: g / x / math.log(2),
    "negative": lambda g, y, x: -g,
    "nn.relu": lambda g, y, x: dropped_where(x < 0, g),
    "rsqrt": lambda g, y, x: g * (y / x * -0.5),
    "sigmoid": lambda g, y, x: g * (y * (1 - y)),
    "sin": lambda g, y, x: g * call("cos", x),
    "sinh": lambda g, y, x: g * call("cosh", x),
    "sqrt": lambda g, y, x: g / (y * 2),
    "tan": lambda g, y, x: g * (1 + y * y),
    "tanh fast_tanh": lambda g, y, x: g * (1 - y * y),
}
for _names, _rule in _UNARY.items():
    rule(*_names.split())(_rule)


def _share_of_winner(grad: Expr, wins: Expr, lhs: Expr, rhs: Expr) -> Expr:
    return call("where", call("equal", lhs, rhs), grad * 0.5, keep_where(wins, grad))


def _power_base(grad: Expr, result: Expr, base: Expr, exponent: Expr) -> Expr:
    if isinstance(exponent, Constant) and not tensor_type(exponent).shape:
        lowered: Expr = const_like(exponent.item() - 1 if exponent.item() else 0, base)
    else:  # 0 * 0 ** -1 would be NaN.
        lowered = dropped_where(call("logical_and", is_zero(exponent), is_zero(base)), exponent - 1)
    return grad * (exponent * call("power", base, lowered))


# A pair for each operator, of which each takes g, y and both inputs, and has the shape of the result.
_BINARY: dict[str, tuple[Callable[[Expr, Expr, Expr, Expr], Expr], ...]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "subtract": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)),
    "floor_mod": (lambda g, y, a, b: g, lambda g, y, a, b: -g * call("round", (a - y) / b)),
    "maximum": (
        lambda g, y, a, b: _share_of_winner(g, a > b, a, b),
        lambda g, y, a, b: _share_of_winner(g, b > a, a, b),
    ),
    "minimum": (
        lambda g, y, a, b: _share_of_winner(g, a < b, a, b),
        lambda g, y, a, b: _share_of_winner(g, b < a, a, b),
    ),
    "power": (_power_base, lambda g, y, a, b: g * (y * call("log", one_where(is_zero(a), a)))),
}
_BINARY["mod"] = _BINARY["trunc_mod"] = _BINARY["floor_mod"]


def _unbroadcast(pair: Sequence[GradientRule], wrt: int, grad: Expr, result: Call, *inputs: Expr) -> Expr:
    return sum_like(pair[wrt](grad, result, *inputs), inputs[wrt])


for _name, _pair in _BINARY.items():
    rule(_name, wrt=(0, 1))(partial(_unbroadcast, _pair))


@rule("cast", "cast_like", "copy")
def unchanged(grad: Expr, *_: Expr, **__: object) -> Expr:
    return grad


@rule("clip")
def clip(grad: Expr, result: Call, data: Expr, **_: float) -> Expr:
    return keep_where(call("equal", data, result), grad)


@rule("nn.leaky_relu")
def leaky_relu(grad: Expr, result: Call, data: Expr, *, alpha: float) -> Expr:
    return call("where", data > 0, grad, grad * alpha)


@rule("where", wrt=(1, 2))
def where(wrt: int, grad: Expr, result: Call, condition: Expr, x: Expr, y: Expr) -> Expr:
    return sum_like(keep_where(condition, grad), x) if wrt == 1 else sum_like(dropped_where(condition, grad), y)
