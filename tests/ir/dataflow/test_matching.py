"""What each kind of pattern matches, and what it says when it does not."""

import pytest
from pass_checks import function

import relay
from relay.dataflow_pattern import (
    CallPattern,
    FunctionPattern,
    dominates,
    has_attr,
    has_dtype,
    has_shape,
    has_type,
    is_constant,
    is_expr,
    is_if,
    is_let,
    is_op,
    is_tuple,
    is_tuple_get_item,
    is_var,
    wildcard,
)
from relay.ir.traversal import post_order

PARAMS = "%x: Tensor[(4), float32], %y: Tensor[(4), float32], %n: int32"
exp, relu, tanh = map(is_op, ["exp", "nn.relu", "tanh"])
ELEMENTWISE = has_attr({"TOpPattern": relay.op.OpPattern.ELEMWISE})(wildcard())
DIAMOND = dominates(exp(wildcard()), ELEMENTWISE, wildcard() + wildcard())


def body(text):
    return function(PARAMS, text)["main"].body


def twice(pattern):
    return pattern - pattern


def relus_on(start):
    chain = wildcard()
    chain.redirect_to(relu(chain) | start)
    return chain


@pytest.mark.parametrize(
    ("pattern", "matches", "others"),
    [
        (is_var(), ["%x", "%n"], ["1f", "exp(%x)"]),
        (is_var("y"), ["%y"], ["%x"]),
        (is_constant(), ["1f", "[1, 2]"], ["%x"]),
        (is_expr(relay.const(2.0)), ["2f"], ["3f", "2", "[2f]"]),
        (exp(wildcard()), ["exp(%x)", "exp(exp(%x))"], ["tanh(exp(%x))", "%x"]),
        (is_op("add")(None), ["%x + %y"], ["%x - %y"]),
        (is_op("add")(wildcard()), [], ["%x + %y"]),
        ((exp | tanh)(is_var()), ["exp(%x)", "tanh(%x)"], ["nn.relu(%x)"]),
        (exp(is_var()).optional(relu), ["exp(%x)", "nn.relu(exp(%x))"], ["nn.relu(%x)"]),
        (is_var() + is_constant(), ["%x + 1f", "1f + %x"], ["%x + %y"]),
        (is_var() - is_constant(), ["%x - 1f"], ["1f - %x"]),
        (is_var() * wildcard() / is_constant(), ["%x * %y / 2f", "%x * (%y / 2f)"], ["%n * (%n / 2)"]),
        (twice(wildcard()), ["%x - %x", "%0 = exp(%x); %0 - %0"], ["%x - %y", "exp(%x) - exp(%x)"]),
        (is_tuple([is_var(), is_constant()]), ["(%x, 1)"], ["(1, %x)", "(%x, 1, 1)"]),
        (is_tuple(None), ["()", "(%x, %y)"], ["%x"]),
        (is_tuple_get_item(wildcard(), 1), ["(%x, %y).1"], ["(%x, %y).0"]),
        (is_tuple_get_item(is_op("split")(None)), ["split(%x, indices_or_sections=2).1"], ["(%x, %y).1"]),
        (is_if(wildcard(), is_var("x"), wildcard()), ["if (%n < 0) { %x } else { %y }"], ["if (True) {%y} else {%x}"]),
        (is_let(is_var("a"), exp(wildcard()), wildcard()), ["let %a = exp(%x); %a"], ["let %a = %x; %a"]),
        (FunctionPattern([is_var()], exp(is_var())), ["fn (%a: float32) { exp(%a) }"], ["fn () { exp(%x) }"]),
        (has_attr({"Composite": "a.b"})(None), ['fn (%a: int32, Composite="a.b") { %a }(%n)'], ["fn () { 1 }()"]),
        (is_op("sum")(None).has_attr({"axis": [0], "keepdims": False}), ["sum(%x, axis=[0])"], ["sum(%x)"]),
        (ELEMENTWISE, ["exp(%x)"], ["sum(%x)", "%x"]),
        (has_dtype("int32"), ["%n + 1"], ["%x", "(%n,)"]),
        (has_shape([4]), ["%x + 1f"], ["%n", "expand_dims(%x, axis=0)"]),
        (has_type(relay.TensorType([4], "bool")), ["%x < %y"], ["%x", "%n < 0"]),
        (relus_on(exp(wildcard())), ["exp(%x)", "nn.relu(nn.relu(exp(%x)))"], ["nn.relu(nn.relu(%x))"]),
        (
            DIAMOND,
            ["%0 = exp(%x); tanh(abs(%0)) + nn.relu(%0)", "%0 = exp(%x); tanh(%0) + %0"],
            ["%0 = exp(%x); nn.softmax(%0) + %0", "tanh(exp(%x)) + exp(%y)"],
        ),
    ],
    ids=lambda each: "" if isinstance(each, list) else repr(each)[:50],
)
def test_match(pattern, matches, others):
    for text in matches + others:
        assert pattern.match(body(text)) == (pattern.why_not(body(text)) is None) == (text in matches), text


def test_types_are_inferred_where_a_pattern_needs_them():
    assert has_shape([2, 3]).match(relay.transpose(relay.var("x", shape=(3, 2))))


def test_a_pattern_can_be_taken_apart():
    pattern = exp(is_var("x")).has_attr({"a": 1}) | wildcard()
    assert isinstance(pattern.left.pattern, CallPattern) and pattern.left.attrs == {"a": 1}
    assert (pattern.left.pattern.op.expr.name, pattern.left.pattern.args[0].name) == ("exp", "x")


@pytest.mark.parametrize(
    ("pattern", "text", "reason"),
    [
        (relu(exp(is_constant())), "nn.relu(exp(%x))", "expected a constant, but found the variable %x"),
        (
            relu(exp(wildcard()) | tanh(wildcard())),
            "nn.relu(abs(%x))",
            "expected a call of exp or a call of tanh, but found a call of abs",
        ),
        (is_op("add")(wildcard()), "%x + %y", "expected 1 argument rather than 2, but found a call of add"),
        (is_op("sum")(None).has_attr({"axis": [0]}), "sum(%x)", "a call of sum has axis=None, not (0,)"),
        (exp(has_dtype("int8")), "exp(%x)", "the variable %x is Tensor[(4), float32], not a tensor of int8"),
        (twice(wildcard()), "%x - %y", "the variable %y is not the value that the same part of the pattern matches"),
        (DIAMOND, "%0 = exp(%x); nn.softmax(%0) + %0", "a call of nn.softmax is neither the parent nor on a path"),
    ],
    ids=range(7),
)
def test_why_not(pattern, text, reason):
    assert pattern.why_not(body(text)).reason.startswith(reason)


def test_why_not_quotes_the_line():
    text = str(relu(exp(wildcard())).why_not(body("\n%0 = abs(%x);\nnn.relu(%0)")))
    assert text.startswith("test.relay:2:6: expected a call of exp") and "^^^^^^^" in text


def test_why_a_match_is_passed_over():
    pair = body("%0 = exp(%x); (nn.relu(%0), %0)")
    pattern = relu(exp(wildcard()))
    assert pattern.why_not(pair[0]) is None
    assert pattern.why_not(pair[0], within=pair).reason == "a call of exp is also used outside the match"
    assert pattern.why_not(pair[0], within=pair[0]) is None


def test_long_matches_need_no_stack():
    start = end = relay.exp(relay.var("x", shape=(4,)))
    for _ in range(3000):
        end = relay.nn.relu(end)
    assert relus_on(exp(wildcard())).match(end) and not relus_on(tanh(wildcard())).match(end)
    assert len(post_order(DIAMOND.partition(end + start).op)) > 3000


def test_a_pattern_that_is_only_itself_matches_nothing():
    pattern = wildcard()
    pattern.redirect_to(pattern)
    assert not pattern.match(body("%x")) and "itself" in pattern.why_not(body("%x")).reason


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: is_op("nn.rleu"), "nn.relu"),
        (lambda: exp(relay.const(1.0)), "is_expr makes one"),
        (lambda: has_type("float32"), "takes a type"),
        (lambda: wildcard().match(function(PARAMS, "%x")), r'mod\["main"\]'),
    ],
    ids=range(4),
)
def test_mistakes(mistake, message):
    with pytest.raises(relay.RelayError, match=message):
        mistake()


def test_the_star_import_of_patterns_has_what_tvms_module_imports():
    names = {}
    exec("from relay.dataflow_pattern import *\ndef callback(node_map: Dict[DFPattern, List[Expr]]): ...", names)
    assert names["Expr"] is relay.Expr and names["get"]("add") is relay.op.get("add")
