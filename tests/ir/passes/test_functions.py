"""The passes that work on functions, closures and blocks."""

import os
import random
import re
from itertools import count

import numpy as np
import pytest
from pass_checks import EVERY_PASS, assert_becomes, evaluate, function, operators
from support import check

import relay
from relay import analysis, transform
from relay.ir.traversal import post_order

SEEDS = range(int(os.environ.get("RELAY_SEEDS", "6")))
EVALUATE = transform.Sequential([transform.PartialEvaluate(), transform.DeadCodeElimination(True, True)])


def names(module):
    return sorted(var.name_hint for var in module.get_global_vars())


def test_remove_unused_functions():
    module = check("def @a() { 1 } def @b() { @a } def @c() -> int32 { @c() } def @main() { @b()() }")
    assert names(transform.RemoveUnusedFunctions()(module)) == ["a", "b", "main"]
    assert names(transform.RemoveUnusedFunctions(["a", "c"])(module)) == ["a", "c"]
    with pytest.raises(relay.RelayError, match="did you mean @main"):
        transform.RemoveUnusedFunctions(["mian"])(module)


def test_inline_takes_marked_functions_that_do_not_recurse():
    loop = "def @loop(%n: int32, Inline=1) -> int32 { if (%n > 0) { @loop(%n - 1) } else { 0 } }"
    module = check(f"def @f(%y: int32, Inline=1) {{ %y * %y }} {loop} def @main(%x: int32) {{ @f(@f(@loop(%x))) }}")
    expected = check(f"{loop} def @main(%x: int32) {{ %0 = @loop(%x); %1 = %0 * %0; %1 * %1 }}")
    assert relay.structural_equal(transform.InferType()(transform.Inline()(module)), expected)


def test_inline_copies_a_global_that_is_used_as_a_value():
    text = """def @f(%y: int32, Inline=1) { %y * 3 } def @get(Inline=1) { @f }
        def @apply(%g: fn (int32) -> int32, Inline=1) { %g(%g(2)) }
        def @main() { @apply(@f) + @get()(1) + @get()(2) }"""
    result = transform.Inline()(check(text))
    assert names(result) == ["main"] and analysis.well_formed(result["main"]) and evaluate(result) == 27


def test_defuse_ops_undoes_fuse_ops():
    module = function("%x: Tensor[(2, 2), float32]", "%0 = exp(nn.dense(%x, %x)); sum(%0 + 1f) * %0")
    fused = transform.FuseOps()(module)
    assert not relay.structural_equal(fused, module) and relay.structural_equal(transform.DefuseOps()(fused), module)


def test_lambda_lift():
    body = "let %add = fn (%y: int32) { %x + %y }; let %twice = fn (%y: int32) { %y * 2 }; %twice(%add(1))"
    lifted = transform.LambdaLift()(function("%x: int32", body))
    assert [bool(lifted[name].attrs.get("Closure")) for name in names(lifted)] == [True, False, False]
    assert not any(isinstance(node, relay.Function) for node in post_order(lifted["main"].body))
    assert evaluate(lifted, 4) == 10 and relay.structural_equal(transform.LambdaLift()(lifted), lifted)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(%x, 2 + 3).1 * %x", "5 * %x"),
        ("let %r = ref(%x); ref_write(%r, 7); ref_read(%r) + 1", "8"),
        ("let %f = fn (%n: int32) -> int32 { if (%n == 0) { 1 } else { %x * %f(%n - 1) } }; %f(2)", "%x * (%x * 1)"),
        ("match (Cons(%x, Nil)) { Nil => 0, Cons(%head, _) => %head + 1 }", "%x + 1"),
    ],
)
def test_partial_evaluate(before, after):
    assert relay.structural_equal(EVALUATE(function("%x: int32", before))["main"], function("%x: int32", after)["main"])


def test_partial_evaluation_leaves_a_loop_that_does_not_end():
    text = "def @up(%n: int32) -> int32 { @up(%n + 1) } def @main(%go: bool) { if (%go) { @up(0) } else { 3 } }"
    assert evaluate(transform.PartialEvaluate()(check(text)), False) == 3


@pytest.mark.parametrize("name", EVERY_PASS)
@pytest.mark.parametrize("body", ["let %y: Tensor[(3), int32] = %x; sum(%y)", "@takes(%x)", "sum(@gives(%x))"])
def test_a_stated_size_is_still_checked(name, body):
    module = EVERY_PASS[name](
        check(f"""
        def @takes(%y: Tensor[(3), int32], Inline=1) {{ sum(%y) }}
        def @gives(%y: Tensor[(?), int32], Inline=1) -> Tensor[(3), int32] {{ %y }}
        def @main(%x: Tensor[(?), int32]) {{ {body} }}""")
    )
    assert evaluate(module, np.ones(3, "int32")) == 3
    with pytest.raises(relay.RelayError, match=r"must be Tensor\[\(3\)"):
        evaluate(module, np.ones(4, "int32"))


def test_basic_block_normal_form():
    params, branches = "%x: float32, %c: bool", "if (%c) { %y + 1f } else { %y * exp(%x) }"
    shared = f"%0 = log(%x); {branches.replace('%y', '%0')}"
    assert_becomes(transform.ToBasicBlockNormalForm(), params, shared, f"let %y = log(%x); {branches}")
    analysis.check_basic_block_normal_form(function(params, f"let %y = log(%x); {branches}")["main"])
    with pytest.raises(relay.RelayError, match=r"test.relay:1:.*used in another block"):
        analysis.check_basic_block_normal_form(function(params, shared)["main"])


def test_legalize_applies_a_users_rule():
    relay.register_op_attr("negative", "TestLegalize", lambda attrs, inputs, types: inputs[0] * relay.const(-1))
    try:
        result = transform.Legalize("TestLegalize")(function("%x: int32", "abs(negative(%x))"))
    finally:
        relay.Op.get("negative").reset_attr("TestLegalize")
    assert operators(result["main"]) == ["multiply", "abs"] and evaluate(result, 3) == 3


def test_legalize_refuses_an_attribute_that_is_no_rule():
    relay.register_op_attr("negative", "TestLegalize", 3)
    try:
        with pytest.raises(relay.RelayError, match="TestLegalize of negative is no rule, but 3"):
            transform.Legalize("TestLegalize")(function("%x: int32", "negative(%x)"))
    finally:
        relay.Op.get("negative").reset_attr("TestLegalize")


LIBRARY = """
def @twice(%f: fn (int32) -> int32, %n: int32, Inline=1) -> int32 { %f(%f(%n)) }
def @adder(%n: int32, Inline=1) -> fn (int32) -> int32 { fn (%m: int32) { %m + %n } }
def @second(%a: int32, %b: int32, Inline=1) -> int32 { %b - 1 }
def @same[A](%a: A, Inline=1) -> A { %a }
def @counter(%r: ref(int32), Inline=1) -> fn (int32) -> int32 {
  fn (%m: int32) { ref_write(%r, ref_read(%r) * 3 + %m); ref_read(%r) }
}
"""
TYPES = {
    "I": "int32",
    "F": "fn (int32) -> int32",
    "L": "List[int32]",
    "R": "ref(int32)",
    "P": "(int32, fn (int32) -> int32)",
    "S": "ref(fn (int32) -> int32)",
}
# A capital is a part of that type. It may use %a, %b and %g, if the form has them and they are listed after it.
FORMS = {
    "I": [
        *("(I + I)", "(I * I)", "F(I)", "F(I)", "P.0", "ref_read(R)", "@twice(F, I)", "@second(I, I)"),
        *("(ref_write(R, I); I)", "(ref_write(S, @counter(R)); I)", "@foldl(fn (%a: int32, %b: int32) { Iab }, I, L)"),
        "match (L) { Cons(%a, Cons(%b, _)) => Iab, Cons(%c, _) => Ic, Nil => I }",
        "(let %g = fn (%a: int32) -> int32 { if (%a < 1) { Ia } else { Ia + %g(%a - 1) } }; %g(mod(I, 3)))",
        "(let %g = fn (%a: int32) -> int32 { if (%a < 1) { I } else { (fn () { %g(%a - 1) + Ia })() } }; %g(2))",
    ],
    "F": ["(fn (%a: int32) { Ia })", "(fn (%a: int32) { Ia })", "@adder(I)", "@counter(R)", "P.1", "ref_read(S)"],
    "L": ["Cons(I, L)", "Cons(I, L)", "@map(F, L)", "@rev(L)"],
    "R": ["ref(I)"],
    "P": ["(I, F)"],
    "S": ["ref(@adder(I))"],
}
LEAVES = {"I": ["0", "1", "5"], "F": ["@adder(2)"], "L": ["Cons(3, Nil)"], "P": ["(4, @adder(1))"], "R": [], "S": []}


class HigherOrderProgram:
    """Closures, lists and references that flow through each other."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()

    def module(self):
        scope = [("I", "%x"), ("R", "%r"), ("S", "%s")]
        body = f"let %r = ref(1); let %s = ref(@adder(%x)); ({self.part('I', 4, scope)}, ref_read(%r))"
        return check(f"{LIBRARY} def @main(%x: int32) {{ {body} }}")

    def part(self, kind, depth, scope):
        choice, number, chance = self.random.choice, next(self.numbers), self.random.random()
        if depth <= 0 or chance < 0.1:
            return choice([name for each, name in scope if each == kind] * 2 + LEAVES[kind])
        if chance < 0.35:
            other = choice(list(TYPES))
            value, body = self.part(other, depth - 1, scope), self.part(kind, depth, [*scope, (other, f"%v{number}")])
            return f"(let %v{number}: {TYPES[other]} = {value}; {body})"

        def fill(found):
            inner = [("I", f"%{letter}{number}") for letter in found[2]]
            return self.part(found[1], depth - choice([1, 1, 2]), scope + inner)

        form = choice([*FORMS[kind] * 2, f"(if (I > 0) {{ {kind} }} else {{ {kind} }})", f"@same({kind})"])
        return re.sub(r"\b([A-Z])([abc]*)\b", fill, re.sub(r"%([abcg])\b", rf"%\g<1>{number}", form))


@pytest.mark.parametrize("seed", SEEDS)
def test_higher_order_programs_keep_their_results(seed):
    module = chained = HigherOrderProgram(seed).module()
    expected = [evaluate(module, x) for x in (0, 1)]
    wanted = ("Inline", "Lambda", "Partial", "Defuse", "Fuse", "Dead", "Eliminate", "FoldConstant", "ToA", "ToB", "ToG")
    chosen = [name for name in EVERY_PASS if name.startswith(wanted)]
    for name in random.Random(seed).sample(chosen, len(chosen)):
        chained = EVERY_PASS[name](chained)
        for after in (EVERY_PASS[name](module), chained):
            assert all(map(analysis.well_formed, after.functions.values())), name
            assert [evaluate(after, x) for x in (0, 1)] == expected, name
