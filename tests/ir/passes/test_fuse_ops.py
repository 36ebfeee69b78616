"""`FuseOps`, with groups worked by hand."""

import numpy as np
import pytest
from pass_checks import evaluate, function, operators
from support import assert_close

import relay
from relay import transform
from relay.ir.traversal import post_order

X = "%x: Tensor[(2, 3), float32]"


def groups(module):
    functions = (node for node in post_order(module["main"].body) if isinstance(node, relay.Function))
    return [" ".join(operators(function)) for function in functions if function.attrs.get("Primitive")]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%0 = nn.dense(exp(%x), %x); tanh(%0) + nn.relu(%0 + 1f)", ["exp", "nn.dense tanh add nn.relu add"]),
        ("nn.dense(%x, %x) + nn.dense(%x, %x)", ["nn.dense", "nn.dense add"]),
        ("log(sum(exp(transpose(%x))))", ["transpose", "exp sum", "log"]),
        ("exp(concatenate((log(%x), transpose(transpose(%x)))))", ["log transpose transpose concatenate exp"]),
        ("%0 = exp(%x); (log(%0), tanh(%0))", ["exp", "log", "tanh"]),
        ("log(annotation.stop_fusion(exp(%x)))", ["exp", "log"]),
        ("%0 = exp(%x); if (%c) { log(%0) } else { tanh(%0) }", ["exp", "log", "tanh"]),
    ],
)
def test_fuse_ops(body, expected):
    module = function(f"{X}, %c: bool", body)
    fused = transform.FuseOps()(module)
    assert groups(fused) == expected
    assert relay.structural_equal(transform.FuseOps()(fused), fused)
    x = np.linspace(0.5, 1, 6, dtype="float32").reshape(2, 3)
    assert_close(evaluate(fused, x, True), evaluate(module, x, True))


@pytest.mark.parametrize("body", ["({})", "concatenate(({}))"])
def test_the_text_of_a_fused_split_is_linear(body):
    def fused(ways):
        users = "".join(f"exp(%0.{n})," for n in range(ways))
        split = f"%0 = split(%x, indices_or_sections={ways});"
        return transform.FuseOps()(function(f"%x: Tensor[({ways}), float32]", split + body.format(users)))

    small, large = fused(200), fused(400)
    assert len(large.astext()) < 2.6 * len(small.astext())
    x = np.linspace(0, 1, 200, dtype="float32")
    assert_close(np.ravel(evaluate(small, x)), np.exp(x))


def test_fusion_follows_its_level_and_limit():
    module = function(X, "abs(tanh(log(exp(%x))))")
    assert groups(transform.FuseOps(fuse_opt_level=0)(module)) == ["exp", "log", "tanh", "abs"]
    with transform.PassContext(config={"relay.FuseOps.max_depth": 3}):
        assert groups(transform.FuseOps()(module)) == ["exp log tanh", "abs"]
