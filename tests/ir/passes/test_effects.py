"""No pass drops, repeats or reorders an effect."""

import random

import numpy as np
import pytest
from pass_checks import EVERY_PASS as PASSES
from support import check

import relay
from relay.ir.analysis.effects import Effects
from relay.ir.traversal import post_order


def result(module, *args):
    return np.array(relay.create_executor(mod=module).evaluate()(*args)).tolist()


PROGRAMS = {
    "an unused write": ("let %u = ref_write(%r, 5); ref_read(%r)", 5),
    "a read that a write separates from its use": ("let %a = ref_read(%r); ref_write(%r, 5); %a + ref_read(%r)", 6),
    "equal calls": ("@bump(%r) * 10 + @bump(%r)", 23),
    "values used in the other order": ("let %a = @bump(%r); let %b = @bump(%r); %b * 10 + %a", 32),
    "a field that is not taken": ("(@bump(%r), 7).1 + ref_read(%r)", 9),
    "an argument whose shape is all that counts": ("ndarray_size(@bump(%r)) + ref_read(%r)", 3),
    "a value used in a branch not taken": ("let %a = @bump(%r); (if (%no) { %a } else { 0 }) + ref_read(%r)", 2),
    "a value used in a closure": ("let %a = @bump(%r); let %f = fn () { %a }; %f() + %f()", 4),
    "a node that a dead let keeps out of a closure": (
        "%0 = @bump(%r); let %dead = %0 + 1; let %f = fn () { %0 }; %f() + %f()",
        4,
    ),
    "a node that a dead closure keeps out of a branch": (
        "%0 = @bump(%r); let %dead = fn () { %0 }; (if (%no) { %0 } else { 0 }) + ref_read(%r)",
        2,
    ),
    "a node that a dead branch puts first": (
        "%0 = @bump(%r); %1 = if (True) { ref_read(%r) } else { %0 }; %1 * 10 + %0",
        22,
    ),
    "a node in one closure": ("%0 = @bump(%r); let %f = fn () { %0 }; %f() * 10 + %f()", 23),
    "operands of fused operators": ("@bump(%r) - negative(@bump(%r) * 10)", 32),
    "a call through a parameter": (
        "let %call = fn (%f: fn () -> int32) { %f() }; let %u = %call(fn () { @bump(%r) }); ref_read(%r)",
        2,
    ),
    "a call that reaches an effect by recursion": ("let %u = @even(%r, 3); ref_read(%r)", 2),
    "a let within a dead let": ("let %dead = (let %u = @bump(%r); 0); ref_read(%r)", 2),
}


def program(body):
    return check(f"""
        def @bump(%r: ref(int32)) -> int32 {{ ref_write(%r, ref_read(%r) + 1); ref_read(%r) }}
        def @even(%r: ref(int32), %n: int32) -> int32 {{ if (%n == 0) {{ 0 }} else {{ @odd(%r, %n - 1) }} }}
        def @odd(%r: ref(int32), %n: int32) -> int32 {{ if (%n == 0) {{ @bump(%r) }} else {{ @even(%r, %n - 1) }} }}
        def @pure(%n: int32) -> int32 {{ if (%n == 0) {{ 0 }} else {{ @pure(%n - 1) }} }}
        def @main(%no: bool) {{ let %r = ref(1); {body} }}
    """)


@pytest.mark.parametrize("case", PROGRAMS)
def test_effects_are_kept(case):
    body, expected = PROGRAMS[case]
    module = program(body)
    assert {name: result(each(module), False) for name, each in PASSES.items()} == dict.fromkeys(PASSES, expected)


@pytest.mark.parametrize(
    ("value", "has_effect"),
    [
        ("@pure(3)", False),
        ("@even(%r, 3)", True),
        ("fn () { @bump(%r) }", False),
        ("(fn () { @bump(%r) })()", True),
        ("(let %f = fn () { 1 }; let %g = %f; %g)()", False),
        ("if (%no) { @bump(%r) } else { 0 }", True),
        ("if (%no) { @pure(1) } else { 0 }", False),
        ("nn.dropout(1f)", True),
        ("ref(1)", True),
    ],
)
def test_analysis(value, has_effect):
    module = program(f"let %asked = {value}; %asked")
    (let,) = (n for n in post_order(module["main"]) if isinstance(n, relay.Let) and n.var.name_hint == "asked")
    assert (let.value in Effects(module)) == has_effect


class RandomProgram:
    """An integer expression that shares nodes across blocks. Each effect is mixed into a log, in order."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.log, self.input = relay.Var("log"), relay.var("x", shape=(), dtype="int32")
        self.made = []

    def module(self):
        body = relay.Tuple([self.integer(5, {self.input}), relay.RefRead(self.log)])
        return relay.IRModule.from_expr(
            relay.Function([self.input], relay.Let(self.log, relay.RefCreate(relay.const(1)), body))
        )

    def integer(self, depth, scope):
        visible = [node for node, needs in self.made if needs <= scope]
        if visible and self.random.random() < 0.25:
            return self.random.choice(visible)
        node = self.compound(depth - 1, scope) if depth else relay.const(self.random.randrange(3))
        self.made.append((node, set(relay.analysis.free_vars(node)) - {self.log}))
        return node

    def compound(self, depth, scope):
        def part(*variables):
            self.made += [(var, {var}) for var in variables for _ in range(4)]
            return self.integer(self.random.randint(depth // 2, depth), scope | set(variables))

        var, function = relay.var("v", shape=(), dtype="int32"), relay.Var("f")
        match self.random.randrange(11):
            case 0:
                return self.random.choice([relay.add, relay.subtract, relay.multiply])(part(), part())
            case 1:
                return relay.negative(part()) + relay.ndarray_size(part())
            case 2 | 3:
                mixed = relay.RefRead(self.log) * relay.const(31) + relay.const(self.random.randrange(1, 30))
                return relay.Let(relay.Var("u"), relay.RefWrite(self.log, mixed), part())
            case 4:
                return relay.RefRead(self.log)
            case 5 | 6:
                return relay.Let(var, part(), part(var))
            case 7:
                return relay.If(self.random.choice([self.input, relay.const(1), part()]) > 0, part(), part())
            case 8:
                return relay.TupleGetItem(relay.Tuple([part(), part()]), self.random.randrange(2))
            case 9:
                return relay.Match(part(), [relay.Clause(relay.PatternVar(var), part(var))])
        calls = [function(part()) for _ in range(self.random.randrange(3))]
        return relay.Let(function, relay.Function([var], part(var)), sum(calls, part()))


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_keep_their_logs(seed):
    module = chained = RandomProgram(seed).module()
    expected = [result(module, x) for x in (0, 1)]
    for name in random.Random(seed).sample(sorted(PASSES), len(PASSES)):
        chained = PASSES[name](chained)
        for after in (PASSES[name](module), chained):
            assert [result(after, x) for x in (0, 1)] == expected, name
