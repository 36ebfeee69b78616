"""Passes between shared nodes and `let`s."""

import pytest
from pass_checks import assert_becomes, evaluate, function

import relay
from relay import transform

X = "%x: Tensor[(2, 3), float32]"


def test_a_normal_form_names_a_shared_node_where_it_runs():
    assert_becomes(
        transform.ToANormalForm(),
        f"{X}, %c: bool",
        "%0 = exp(%x); if (%c) { %0 * 2f } else { %0 }",
        "let %e = exp(%x); let %r = if (%c) { let %two = 2f; let %p = %e * %two; %p } else { %e }; %r",
    )


def test_a_normal_form_keeps_tail_calls(monkeypatch):
    module = function("", "let %f = fn (%n: int32) -> int32 { if (%n == 0) { 7 } else { %f(%n - 1) } }; %f(100)")
    monkeypatch.setattr(relay.limits, "call_depth", 5)
    assert evaluate(transform.ToANormalForm()(module)) == 7


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("let %a = exp(%x); let %b = %a + %a; %b", "%0 = exp(%x); %0 + %0"),
        ("let %a = nn.dropout(%x); %a.0", "nn.dropout(%x).0"),
        ("let %a = exp(%x); fn () { %a }", None),
        ("let %f = fn (%n: int32) -> int32 { %f(%n) }; %f", None),
        ("let %a: Tensor[(?, 3), float32] = %x; %a", None),
    ],
)
def test_graph_normal_form(before, after):
    assert_becomes(transform.ToGraphNormalForm(), X, before, after)
