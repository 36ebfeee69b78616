"""`rewrite` and `partition`."""

import pytest
from pass_checks import assert_becomes, assert_rewrites, function, operators

import relay
from relay.dataflow_pattern import DFPatternCallback, is_constant, is_op, rewrite, wildcard

VECTOR = "Tensor[(4), float32]"
PARAMS = f"%x: {VECTOR}, %y: {VECTOR}"
exp, negative, relu = map(is_op, ["exp", "negative", "nn.relu"])


class Replace(DFPatternCallback):
    """`describe(a)` is the pattern, and `build(a)` replaces it."""

    def __init__(self, describe, build, **options):
        super().__init__(**options)
        self.operand, self.build = wildcard(), build
        self.pattern = describe(self.operand)

    def callback(self, pre, post, node_map):
        return self.build(node_map[self.operand][0])


def as_pass(change):
    return relay.transform.function_pass(lambda func, mod, ctx: change(func), opt_level=0)


def rewriting(*callbacks):
    return as_pass(lambda func: rewrite(callbacks, func))


CANCEL = Replace(lambda a: negative(negative(a)), lambda a: a)
SINK = Replace(lambda a: is_op("tanh")(negative(a)), lambda a: -relay.tanh(a))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("-(-(-(-(-%x))))", "-%x"),
        ("-tanh(tanh(-%x))", "tanh(tanh(%x))"),
        ("if (True) { -(-%x) } else { let %a = -(-%y); %a }", "if (True) { %x } else { let %a = %y; %a }"),
        ("%0 = -%x; (-%0, %0)", None),
        (f'fn (%a: {VECTOR}, PartitionedFromPattern="p") {{ -(-%a) }}(%x)', None),
    ],
)
def test_callbacks_run_until_nothing_changes(before, after):
    assert_rewrites(rewriting(CANCEL, SINK), PARAMS, before, after)


def test_pre_is_the_original_and_post_has_the_earlier_changes():
    seen = []

    class Watch(DFPatternCallback):
        pattern = exp(wildcard())

        def callback(self, pre, post, node_map):
            seen.append((operators(pre), operators(post), node_map[self.pattern] == [post]))
            return relay.abs(post.args[0])

    Watch().rewrite(relay.parse_expr("exp(exp(1f))"))
    assert seen == [(["exp"], ["exp"], True), (["exp", "exp"], ["abs", "exp"], True)]


def test_require_type():
    flatten = Replace(exp, lambda a: relay.reshape(a, a.checked_type.shape[::-1]), require_type=True)
    assert flatten.rewrite(relay.exp(-relay.var("x", shape=(2, 3)))).attrs.newshape == (3, 2)


def test_a_rewrite_that_never_ends():
    grow = {"describe": exp, "build": lambda a: relay.exp(relay.abs(a))}
    assert_becomes(rewriting(Replace(**grow, rewrite_once=True)), PARAMS, "exp(%x)", "exp(abs(%x))")
    with pytest.raises(relay.RelayError, match="Replace does not come to an end"):
        Replace(**grow).rewrite(relay.parse_expr("exp(1f)"))


def test_an_equal_replacement_is_no_change():
    assert_becomes(rewriting(Replace(exp, relay.exp)), PARAMS, "exp(%x)")


def test_a_replacement_keeps_the_layer():
    before = relay.parse_expr("tanh(negative(1f)) /* span=gate:0:0 */")
    after = SINK.rewrite(before)
    assert after.span.source_name.name == after.args[0].span.source_name.name == "gate"


def test_a_callback_must_return_an_expression():
    with pytest.raises(relay.RelayError, match=r"test.relay:1:.*Replace must return an expression, not None"):
        Replace(exp, lambda a: None).rewrite(function(PARAMS, "exp(%x)")["main"])


def test_a_long_chain():
    chain = x = relay.var("x", shape=(4,))
    for _ in range(4000):
        chain = -chain
    assert CANCEL.rewrite(chain) is x


def outlined(params, name, body, args):
    return f'fn ({", ".join(f"%{each}" for each in params)}, PartitionedFromPattern="{name}") {{ {body} }}({args})'


@pytest.mark.parametrize(
    ("pattern", "before", "after"),
    [
        (relu(exp(wildcard())), "nn.relu(exp(-%x))", outlined("a", "exp_nn.relu_", "nn.relu(exp(%a))", "-%x")),
        (wildcard() - wildcard(), "%x - 1f", outlined("ab", "subtract_", "%a - %b", "%x, 1f")),
        (wildcard() - is_constant(), "%x - 1f", outlined("a", "subtract_", "%a - 1f", "%x")),
        (wildcard() - wildcard(), "%x - %x", outlined("a", "subtract_", "%a - %a", "%x")),
        (exp(wildcard()).optional(relu), "nn.relu(exp(%x))", outlined("a", "exp_nn.relu_", "nn.relu(exp(%a))", "%x")),
        (exp(exp(wildcard())), "exp(exp(exp(%x)))", outlined("a", "exp_exp_", "exp(exp(%a))", "exp(%x)")),
        (relu(exp(wildcard())), "%0 = exp(%x); nn.relu(%0) + %0", None),
    ],
    ids=["chain", "constant passed", "constant kept", "one input", "longest", "overlap", "used outside"],
)
def test_partition(pattern, before, after):
    assert_rewrites(as_pass(pattern.partition), PARAMS, before, after)


def test_partition_with_attributes_and_a_check():
    pair = function(PARAMS, "(exp(%x), exp(%y))")["main"].body
    first, second = exp(wildcard()).partition(pair, {"Composite": "c"}, lambda call: call.args[0].name_hint == "x")
    assert first.op.attrs["Composite"] == "c" and second is pair[1]
