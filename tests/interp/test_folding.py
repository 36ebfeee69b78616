"""The one constant folder, and its budget in each place that uses it."""

import tracemalloc

import numpy as np
import pytest

import relay
from relay import transform
from relay.interp.folding import ConstantFolder
from relay.ir.build import call, const
from relay.ir.traversal import post_order

MIB = 1 << 20


def stored_bytes(module):
    return sum(len(node.raw) for node in post_order(*module.functions.values()) if isinstance(node, relay.Constant))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def filled(value, count):
    return call("full", const(value, "float32"), shape=[count], dtype="float32")


def test_a_call_is_folded_on_the_values_given():
    x = relay.var("x", shape=[relay.Any()])
    assert ConstantFolder().fold(call("negative", x), [np.float32([1, 2])]).tolist() == [-1, -2]
    assert ConstantFolder().fold_expr(x * x + x, {x: np.float32([3])}).tolist() == [12]
    assert ConstantFolder().fold_expr(x * x) is None


def test_a_call_that_fails_is_left():
    assert ConstantFolder().fold_expr(const(1, "int32") / const(0, "int32")) is None


def test_shapes_still_fold_when_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(relay.limits, "folded_bytes", 10_000)
    folder = ConstantFolder()
    assert [folder.fold_expr(filled(1, 1000)) is not None for _ in range(3)] == [True, True, False]
    assert folder.fold_expr(filled(7, 2)).tolist() == [7, 7]


def test_weights_pay_for_their_own_folding(monkeypatch):
    monkeypatch.setattr(relay.limits, "folded_bytes", 0)
    weight = const(np.ones((512, 512)), "int8")
    widened = call("transpose", weight.astype("float32"))
    assert ConstantFolder().fold_expr(widened, growth=4) is None
    assert ConstantFolder(len(weight.raw)).fold_expr(widened) is None
    assert ConstantFolder(len(weight.raw)).fold_expr(widened, growth=4).shape == (512, 512)


@pytest.mark.parametrize(
    "text",
    [
        "dyn.full(1f, [100000000], dtype='float32')",
        "repeat(dyn.tile([1f], [100000000]), repeats=1, axis=0)",
        "nn.conv2d([[[[1f]]]], [[[[1f]]]], padding=[5000, 5000], strides=[10000, 10000])",
    ],
)
def test_a_large_tensor_that_no_type_shows_is_never_made(text):
    module = relay.IRModule.from_expr(relay.parse_expr(text.replace("'", '"')))
    assert peak_bytes(lambda: transform.FoldConstant()(module)) < 32 * MIB


@pytest.mark.parametrize("name", ["FoldConstant", "DynamicToStatic", "PartialEvaluate"])
def test_all_functions_share_one_budget(name, monkeypatch):
    monkeypatch.setattr(relay.limits, "folded_bytes", 3 * MIB)
    module = relay.IRModule({f"f{number}": relay.Function([], filled(number, MIB // 4)) for number in range(20)})
    folded = getattr(transform, name)()(module)
    assert 3 * MIB <= stored_bytes(folded) < 4 * MIB
    assert relay.create_executor(mod=folded).evaluate(folded.get_global_var("f19"))().sum() == 19 * MIB // 4


def test_an_export_has_one_budget(monkeypatch):
    pytest.importorskip("onnx")
    monkeypatch.setattr(relay.limits, "folded_bytes", MIB // 4)
    x = relay.var("x", shape=[4096])
    total = sum((filled(number, 4096) for number in range(100)), x)
    assert MIB // 4 < relay.to_onnx(relay.Function([x], total)).ByteSize() < MIB // 2
