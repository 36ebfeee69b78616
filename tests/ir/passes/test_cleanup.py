"""Passes that remove what is constant, unused or computed twice, with results worked by hand."""

import numpy as np
import pytest
from pass_checks import EVERY_PASS, assert_becomes, evaluate, function, operators

import relay
from relay import transform
from relay.ir.traversal import post_order

X = "%x: Tensor[(2, 3), float32]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%x + (1f + 2f) * 2f", "%x + 6f"),
        ("let %a = 2f; let %b = (%a, %a * 2f); %x * %b.1", "%x * 4f"),
        ("if (1 < 2) { exp(%x) } else { log(%x) }", "exp(%x)"),
        ("(shape_of(exp(%x)), ndarray_size(%x))", "([2, 3], 6)"),
        ("split([1, 2], indices_or_sections=2)", "([1], [2])"),
        ("zeros(shape=[4], dtype=int32)", None),
        ("nn.dropout(1f)", None),
        ("qnn.dequantize([4i8], 0.5f, 0)", None),
        ("fn (Primitive=1) { 1f + 2f }()", None),
        ("full(1f, shape=[100000, 100000], dtype=float32)", None),
        ("dyn.full(1f, [100000, 100000], dtype=float32)", None),
        ("arange(0, 2000000000, 1, dtype=int32)", None),
    ],
)
def test_fold_constant(before, after):
    assert_becomes(transform.FoldConstant(), X, before, after)


def test_quantized_operators_fold_on_request():
    assert_becomes(transform.FoldConstant(fold_qnn=True), "", "qnn.dequantize([4i8], 0.5f, 0)", "[2f]")


def test_folding_stops_before_constants_grow_large():
    doubled = relay.const([1.0])
    for _ in range(40):
        doubled = relay.concatenate([doubled, -doubled], axis=0)
    folded = transform.FoldConstant()(relay.IRModule.from_expr(doubled))
    assert max(len(node.raw) for node in post_order(folded["main"]) if isinstance(node, relay.Constant)) == 2**20


@pytest.mark.parametrize("name", ["FoldConstant", "DynamicToStatic", "ToGraphNormalForm"])
@pytest.mark.parametrize(
    "failing",
    [
        "dyn.reshape([1f, 2f, 3f], [2])",
        "gather([1f, 2f], [5, 0], axis=0)",
        "dyn.ones([3], dtype=float32) + [1f, 2f]",
        "let %n = 3f; arange(0f, %n, 1f, dtype=float32) + [1f, 2f]",
        "(fn (%two: Tensor[(2), float32]) { %two })(dyn.tile([1f], [3]))",
        "let %two: Tensor[(2), float32] = dyn.tile([1f], [3]); %two",
        "let %step = 0f; arange(0f, 2f, %step, dtype=float32)",
    ],
)
def test_a_branch_fails_only_when_it_runs(name, failing):
    module = EVERY_PASS[name](function("%c: bool", f"if (%c) {{ {failing} }} else {{ [7f, 8f] }}"))
    assert evaluate(module, False).tolist() == [7, 8]
    with pytest.raises(relay.RelayRuntimeError):
        evaluate(module, True)


@pytest.mark.parametrize("name", ["FoldConstant", "DynamicToStatic"])
@pytest.mark.parametrize(
    "body",
    [
        "if (%c) { dyn.tile([1f], [2]) } else { dyn.tile([1f], [3]) }",
        "let %r = ref(dyn.tile([1f], [3])); if (%c) { ref_write(%r, dyn.tile([1f], [2])) } else { () }; ref_read(%r)",
        "let %pick = fn [T](%a: T, %b: T) { if (%c) { %a } else { %b } }; "
        "%pick(dyn.tile([1f], [2]), dyn.tile([1f], [3]))",
    ],
)
def test_sizes_that_become_known_may_differ(name, body):
    module = EVERY_PASS[name](function("%c: bool", body))
    assert "dyn.tile" not in operators(module["main"])
    assert [evaluate(module, c).tolist() for c in (True, False)] == [[1, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "let %y = dyn.reshape(%x, [3, -1]); dyn.zeros(shape_of(%y), dtype=int8)",
            "let %y = reshape(%x, newshape=[3, -1]); zeros(shape=[3, 2], dtype=int8)",
        ),
        (
            "%0 = nn.dropout(%x).0; dyn.reshape(%0, shape_of(%0))",
            "reshape(nn.dropout(%x).0, newshape=[2, 3])",
        ),
        ("dyn.reshape(%x, %sizes)", None),
    ],
)
def test_dynamic_to_static(before, after):
    assert_becomes(transform.DynamicToStatic(), f"{X}, %sizes: Tensor[(2), int32]", before, after)


def test_upsampling_of_unknown_size_keeps_its_rounding():
    module = function("%x: Tensor[(1, 1, ?, ?), float32]", "dyn.nn.upsampling(%x, 1.5f, 1.5f, scale_h=0f, scale_w=0f)")
    x = np.ones((1, 1, 3, 3), "float32")
    assert evaluate(transform.DynamicToStatic()(module), x).shape == evaluate(module, x).shape == (1, 1, 5, 5)


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ({}, "let %a = exp(%x); let %b = log(%a); %x", "%x"),
        ({}, "let %f = fn (%n: int32) -> int32 { %f(%n) }; %x", "%x"),
        ({}, "let %f = fn () { ref(1) }; %x", "%x"),
        ({}, "let %a = exp(%x); let %b = nn.dropout(%a); %x", None),
        ({"ignore_impurity": True}, "let %a = exp(%x); let %b = nn.dropout(%a); %x", "%x"),
        ({"inline_once": True}, "let %a = exp(%x); let %b = log(%a); %b + %b", "let %b = log(exp(%x)); %b + %b"),
    ],
)
def test_dead_code_elimination(options, before, after):
    assert_becomes(transform.DeadCodeElimination(**options), X, before, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(exp(%x) + 1f) * (exp(%x) + 1f)", "%0 = exp(%x) + 1f; %0 * %0"),
        ("let %a = exp(%x); let %b = exp(%x); log(%a) + log(%b)", "let %a = exp(%x); %0 = log(%a); %0 + %0"),
        ("exp(%x) + (if (%c) { exp(%x) } else { %x })", "%0 = exp(%x); %0 + (if (%c) { %0 } else { %x })"),
        ("(if (%c) { exp(%x) } else { %x }) + (if (%c) { exp(%x) } else { %x })", None),
        ("(%x * 0f, %x * -0f, sum(%x, axis=[0]), sum(%x, axis=[1]))", None),
        ("(nn.dropout(%x), nn.dropout(%x))", None),
    ],
)
def test_eliminate_common_subexpr(before, after):
    assert_becomes(transform.EliminateCommonSubexpr(), f"{X}, %c: bool", before, after)


def test_fskip_keeps_calls_apart():
    skipping = transform.EliminateCommonSubexpr(lambda call: call.op.name == "log")
    assert_becomes(skipping, X, "log(exp(%x)) + log(exp(%x))", "%0 = exp(%x); log(%0) + log(%0)")
