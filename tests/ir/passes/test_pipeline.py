"""What holds for every pass, pipelines of passes, and a user's own."""

import numpy as np
import pytest
from pass_checks import EVERY_PASS, evaluate, function, operators

import relay
from relay import transform

X = "%x: Tensor[(2, 3), float32]"


@pytest.mark.parametrize("name", EVERY_PASS)
def test_a_pass_checks_types(name):
    with pytest.raises(relay.RelayTypeError, match=r"bad.relay:1:|GeneratedSource"):
        EVERY_PASS[name](relay.parse("def @main() { 1 + 1f }", "bad.relay"))
    with pytest.raises(relay.RelayError, match="takes a module"):
        EVERY_PASS[name](relay.const(1))


def chain_of_calls(x, length):
    for _ in range(length):
        x = relay.negative(x)
    return x


def chain_of_lets(x, length):
    variables = [relay.Var("v") for _ in range(length)]
    body = variables[-1]
    for var, previous in reversed(list(zip(variables, [x, *variables]))):
        body = relay.Let(var, relay.negative(previous), body)
    return body


def many_paths(x, _):
    for _ in range(60):
        x = relay.maximum(x, relay.abs(x))
    return x


@pytest.mark.parametrize("name", EVERY_PASS)
@pytest.mark.parametrize("build", [chain_of_calls, chain_of_lets, many_paths])
def test_deep_programs(name, build):
    module = relay.IRModule.from_expr(build(relay.var("x", shape=()), 2_000))
    assert evaluate(EVERY_PASS[name](module), np.float32(3)) == 3


def test_sequential_follows_the_context():
    module = function(X, "exp(%x) + exp(%x) * (1f + 1f)")
    pipeline = transform.Sequential([transform.FoldConstant(), transform.EliminateCommonSubexpr()])

    def left_by(**settings):
        with transform.PassContext(**settings):
            return " ".join(operators(pipeline(module)["main"]))

    assert left_by(opt_level=3) == "exp multiply add"
    assert left_by(opt_level=3, disabled_pass=["FoldConstant"]) == "exp add multiply add"
    assert left_by(opt_level=0, required_pass=["FoldConstant"]) == left_by() == "exp exp multiply add"
    assert transform.PassContext.current().opt_level == 2


def test_users_write_passes():
    @transform.function_pass(opt_level=1, required=["FoldConstant"])
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def transform_function(self, func, mod, ctx):
            return relay.Function(func.params, func.body * relay.const(self.factor, func.body.checked_type.dtype))

    @transform.module_pass(opt_level=2)
    def duplicate(mod, ctx):
        mod["copy"] = mod["main"]
        return mod

    module = function("", "1f + 2f")
    result = transform.Sequential([Scale(5), duplicate])(module)
    assert relay.structural_equal(result["copy"], function("", "3f * 5f")["main"])
    assert (Scale(5).info.name, Scale(5).factor, duplicate.info.opt_level) == ("Scale", 5, 2)
    assert "copy" in duplicate(module) and "copy" not in module


def test_annotate_spans_gives_an_error_a_line_to_quote():
    mod = relay.IRModule.from_expr(relay.var("x", shape=(2,)) + relay.var("y", shape=(3,)))
    with pytest.raises(relay.RelayTypeError, match=r"(?s)GeneratedSource:\d+:\d+: .*add\(%x, %y\)"):
        relay.transform.AnnotateSpans()(mod)
