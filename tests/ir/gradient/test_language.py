"""Gradients through the language: sharing, functions, branches, references and data types."""

import random
import runpy

import numpy as np
import pytest
from support import ROOT, assert_close

import relay
from relay.ir.op import op_name
from relay.ir.traversal import post_order
from relay.transform import gradient

DATAFLOW = (relay.Call, relay.Op, relay.Var, relay.Constant, relay.Tuple, relay.TupleGetItem)


def parse(text):
    return relay.parse(text.replace("f64", "float64").replace("'", "f64"), "test.relay")


def differentiated(mod, mode="higher_order"):
    """The module with the gradient of @main as its @main, by way of text."""
    mod = mod.copy()
    mod["main"] = gradient(mod["main"], mod, mode)
    reread = relay.parse(mod.astext())
    assert relay.structural_equal(reread, mod)
    return reread


def first_gradient(mod):
    """The module whose @main gives only the gradient of the first parameter."""
    mod = differentiated(mod)
    mod["main"] = relay.Function(mod["main"].params, relay.TupleGetItem(relay.TupleGetItem(mod["main"].body, 1), 0))
    return mod


def run(mod, *args):
    return relay.create_executor(mod=mod).evaluate()(*args)


def is_dataflow(function):
    nodes = post_order(function.body)
    return all(isinstance(node, DATAFLOW) and (op_name(node) or not isinstance(node, relay.Call)) for node in nodes)


# Each computes the cube of %x, where that is 1.5. In a program, f64 is float64 and 1' is 1f64.
STRAIGHT_CUBES = {
    "sharing": "def @main(%x: f64) { %0 = %x * %x; (%0 + %0) * %x / 2' }",
    "lets": "def @main(%x: f64) { let %a = %x; let %unused = log(-%a); let %b = %a * %a; %b * %a }",
    "tuples": "def @main(%x: f64) { let %t = (%x, (1, %x * %x), ()); %t.1.1 * %t.0 }",
    "primitive": "def @main(%x: f64) { %0 = fn (%a: f64, %b: f64, Primitive=1) { %a * %b }; %0(%0(%x, %x), %x) }",
    "globals": "def @times(%a: f64, %b: f64) { %a * %b } def @main(%x: f64) { @times(@times(%x, %x), %x) }",
    "closures": """def @main(%x: f64) {
        let %scaler = fn (%by: f64) { fn (%y: f64) { %by * %y } };
        let %pair = (%scaler(%x * %x), %scaler(1'));
        %pair.1(%pair.0(%x))
    }""",
    "generic": "def @main(%x: f64) { let %by_x = fn (%y: f64) { %x * %y }; @compose(%by_x, %by_x)(@id(%x)) }",
    "operator as a value": "def @main(%x: f64) { let %times = multiply; %times(%x, @flip(multiply)(%x, %x)) }",
}
OTHER_CUBES = {
    "if": "def @main(%x: f64) { %0 = %x * %x; if (%0 < 1') { sqrt(-%0) } else if (%x > 0') { %0 * %x } else { %0 } }",
    "value of an if": "def @main(%x: f64) { let %t = if (%x > 0') { (%x, %x * %x) } else { (1', 1') }; %t.0 * %t.1 }",
    "global recursion": """
        def @even(%x: f64, %n: int32) -> f64 { if (%n == 0) { 1' } else { %x * @odd(%x, %n - 1) } }
        def @odd(%x: f64, %n: int32) -> f64 { if (%n == 0) { 1' } else { @even(%x, %n - 1) * %x } }
        def @main(%x: f64) { @even(%x, 3) }""",
    "local loop": """def @main(%x: f64) {
        let %loop = fn (%n: int32, %total: f64) -> f64 { if (%n < 3) { %loop(%n + 1, %total * %x) } else { %total } };
        %loop(0, 1')
    }""",
    "references": """def @main(%x: f64) {
        let %r = ref(%x);
        let %step = fn () { ref_write(%r, ref_read(%r) * %x) };
        %step(); %step(); let %cube = ref_read(%r); %step(); %cube
    }""",
    "function in a reference": """def @main(%x: f64) {
        let %r = ref(fn (%y: f64) { %y });
        let %first = ref_read(%r);
        ref_write(%r, fn (%y: f64) { %first(%y) * %x * %y });
        ref_read(%r)(%x)
    }""",
    "shared effect": "def @main(%x: f64) { let %r = ref(%x); %0 = ref_read(%r); %1 = %0 * %0; "
    "let %s = %1; ref_write(%r, 7'); %s * %0 }",
    "prelude": "def @main(%x: f64) { @foldl(multiply, 1', @map(abs, Cons(%x, Cons(%x, Cons(-%x, Nil))))) }",
    "iterate": "def @main(%x: f64) { @iterate(fn (%y: f64) { %y * %x }, 2)(%x) }",
    "constructor as a value": """def @main(%x: f64) {
        match? @hd(@map(Some, Cons(%x, Nil))) { Some(%y) => %y * %x * %y }
    }""",
    "own data types": """
        type Term { Number(f64), Product(Terms), Applied(fn (f64) -> f64, Term) }
        type Terms { More(Term, Terms), Done }
        def @value(%term: Term) -> f64 {
            match %term {
                Number(%n) => %n,
                Product(More(%first, %others)) => @value(%first) * @value(Product(%others)),
                Product(_) => 1',
                Applied(%f, %inner) => %f(@value(%inner)),
            }
        }
        def @main(%x: f64) {
            @value(Applied(fn (%y: f64) { %y * %x }, Product(More(Number(%x), More(Number(%x), Done)))))
        }
    """,
    "patterns": "def @main(%x: f64) { match (%x, Some((%x * %x, 2))) { (%a, Some((%b, _))) => %a * %b, _ => %x } }",
    "annotated closure": "def @main(%x: f64) { on_device(fn (%y: f64) { %y * %x })(%x) * %x }",
    "returned recursion": """def @main(%x: f64) {
        let %make = fn () { let %f = fn (%n: int32) -> f64 { if (%n > 0) { %x * %f(%n - 1) } else { 1' } }; %f };
        %make()(3)
    }""",
}
CUBES = STRAIGHT_CUBES | OTHER_CUBES


@pytest.mark.parametrize("name", CUBES)
def test_first_and_second_derivatives_of_a_cube(name):
    mod, x = parse(CUBES[name]), np.float64(1.5)
    assert_close(run(differentiated(mod), x), (3.375, (6.75,)))
    assert_close(run(differentiated(first_gradient(mod)), x), (6.75, (9,)))


@pytest.mark.parametrize("name", ["sharing", "local loop", "references"])
def test_third_derivative(name):
    assert_close(run(first_gradient(first_gradient(first_gradient(parse(CUBES[name])))), np.float64(1.5)), 6)


@pytest.mark.parametrize("mode", ["higher_order", "first_order"])
@pytest.mark.parametrize("name", STRAIGHT_CUBES)
def test_straight_line_programs_give_dataflow(name, mode):
    mod = parse(CUBES[name])
    names = set(mod)
    assert is_dataflow(gradient(mod["main"], mod, mode))
    assert set(mod) == names


def test_a_recursive_main_may_be_replaced_by_its_gradient():
    mod = parse("def @main(%x: f64, %n: int32) -> f64 { if (%n > 0) { %x * @main(%x, %n - 1) } else { 1' } }")
    assert_close(run(differentiated(mod), np.float64(2), 5), (32, (80, 0)))


@pytest.mark.parametrize(
    ("body", "mode", "expected"),
    [
        ("VALUE", "first_order", [3, 5]),
        ("VALUE", "higher_order", [2, 4]),
        ("if (%flag) { VALUE } else { VALUE }", "higher_order", [2, 4]),
    ],
)
def test_the_mode_says_which_fields_count_and_other_parameters_get_zeros(body, mode, expected):
    value = '(%p.0 * %p.0, (%p.1, %p.0, 2f), cast(%p.1, dtype="float32"))'
    mod = parse(
        "def @main(%p: (Tensor[(2), float32], int32), %flag: bool, %idle: Tensor[(?), float32]) "
        f"{{ {body.replace('VALUE', value)} }}"
    )
    result, grads = run(differentiated(mod, mode), (np.float32([1, 2]), 3), True, np.ones(3, np.float32))
    assert_close(result, ([1, 4], (3, [1, 2], 2), 3))
    assert_close(grads, ((expected, 0), False, [0, 0, 0]))


def test_data_types_as_parameters_and_results():
    mod = parse(
        """type Scale { By(f64, int32) }
        def @main(%xs: List[f64], %scale: Scale) {
            match %scale { By(%s, _) => @map(fn (%x: f64) { %x * %x * %s }, %xs) }
        }"""
    )
    mod["main"] = gradient(mod["main"], mod)
    mod["use"] = mod["main"]
    text = mod.astext().replace("@main", "@unused")
    text += """def @main() {
        let %r = @use(Cons(1f64, Cons(3f64, Nil)), By(2f64, 7));
        (@nth(%r.0, 1), @hd(%r.1.0), @nth(%r.1.0, 1), match %r.1.1 { By(%s, %n) => (%s, %n) })
    }"""
    assert_close(run(relay.parse(text)), (18, 4, 12, (10, 0)))


def test_shapes_that_change_in_a_loop():
    mod = parse(
        """def @grow(%all: Tensor[(?), f64], %x: Tensor[(1), f64], %n: int32) -> Tensor[(?), f64] {
            if (%n > 0) { @grow(concatenate((%all * %x, %x)), %x, %n - 1) } else { %all }
        }
        def @main(%x: Tensor[(1), f64]) { let %three: Tensor[(3), f64] = @grow(%x, %x, 2); squeeze(%three) }"""
    )
    assert_close(run(differentiated(mod), np.float64([2])), ([8, 4, 2], ([17],)))


@pytest.mark.parametrize("branches", [False, True])
def test_named_dimensions(branches):
    ty = relay.TensorType((relay.SizeVar("n"), 2), "float64")
    x, y, z = (relay.Var(name, ty) for name in "xyz")
    body = relay.Function([z], relay.mean(z * y, axis=0))(x * x)
    mod = relay.IRModule.from_expr(
        relay.Function([x, y], relay.If(relay.const(True), body, -body) if branches else body)
    )
    data = np.arange(8.0).reshape(4, 2)
    assert_close(run(differentiated(mod), data, data)[1], (data * data / 2, data * data / 4))


def test_deeply_nested_branches():
    x = y = relay.var("x", shape=(), dtype="float64")
    for _ in range(1_100):
        y = relay.If(x > 0, y + x, x)
    assert_close(relay.create_executor().evaluate(gradient(relay.Function([x], y)))(np.float64(1))[1], (1_101,))


def test_tensor_arrays():
    mod = parse(
        """def @main(%x: Tensor[(3, 2), float32]) {
            let %rows = @tensor_array_unstack_tensor2_float32(%x);
            match? @tensor_array_read_float32(%rows, 1) { tensor1_float32(%row) => %row * %row }
        }"""
    )
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert_close(run(differentiated(mod), x), ([4, 9], ([[0, 0], [4, 6], [0, 0]],)))


def random_program(rng):
    """Nested branches, closures and updates of a reference, with nodes shared between them all."""
    cell, x, y = relay.Var("cell"), relay.var("x", shape=(), dtype="float64"), relay.var("y", shape=(), dtype="float64")

    def expression(known, depth):
        for _ in range(rng.randint(1, 4)):
            a, b, kind = rng.choice(known), rng.choice(known), rng.randrange(8 if depth else 4)
            var = relay.var("v", shape=(), dtype="float64")
            if kind < 3:
                node = (relay.sin(a) + b, relay.tanh(a * b), relay.TupleGetItem(relay.Tuple([a, b]), 1))[kind]
            elif kind == 3:
                node = relay.RefRead(cell) * a
            elif kind == 4:
                node = relay.If(
                    a < b + relay.const(0.01, "float64"), expression(known, depth - 1), expression(known, depth - 1)
                )
            elif kind == 5:
                node = relay.Let(var, a, expression([*known, var], depth - 1))
            elif kind == 6:
                function = relay.Function([var], expression([*known, var], depth - 1))
                node = function(function(a))
            else:
                node = relay.Let(relay.Var("_"), relay.RefWrite(cell, relay.cos(a)), expression(known, depth - 1))
            known = [*known, node, node]
        return known[-1] + rng.choice(known)

    return relay.Function([x, y], relay.Let(cell, relay.RefCreate(x * y), expression([x, y], 3)))


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_keep_their_value_and_agree_with_finite_differences(seed):
    function, inputs = random_program(random.Random(seed)), [np.array(0.7), np.array(-0.4)]
    mod = relay.IRModule.from_expr(function)
    assert run(differentiated(mod), *inputs)[0] == run(mod, *inputs)
    relay.testing.check_grad(function, inputs, rtol=1e-5, atol=1e-7)


def test_a_long_chain():
    x = y = relay.var("x", shape=(), dtype="float64")
    for _ in range(5_000):
        y = y * 1.0001
    backward = gradient(relay.Function([x], y))
    assert len(post_order(backward)) < 20_000
    assert_close(relay.create_executor().evaluate(backward)(np.float64(1))[1], (1.0001**5_000,))


@pytest.mark.parametrize("branches", [False, True])
def test_a_dag_of_very_many_paths(branches):
    x = y = relay.var("x", shape=(), dtype="float64")
    for _ in range(60):
        y = relay.If(x > 0, y + y, y) if branches else y + y
    assert_close(run(differentiated(relay.IRModule.from_expr(y)), np.float64(1))[1], (2.0**60,))


def test_calls_that_would_inline_exponentially_are_taped():
    levels = "".join(f"def @f{n + 1}(%x: f64) {{ @f{n}(@f{n}(%x)) }}" for n in range(60))
    mod = parse(f"def @f0(%x: f64) {{ sin(%x) }} {levels} def @main(%x: f64) {{ @f60(%x) }}")
    assert len(differentiated(mod).astext()) < 100_000


def test_a_long_loop():
    mod = parse(
        "def @main(%x: f64, %n: int32) -> f64 { if (%n > 0) { @main(%x * 1.0001', %n - 1) } else { %x } }",
    )
    assert_close(run(differentiated(mod), np.float64(1), 5_000)[1], (1.0001**5_000, 0))


@pytest.mark.parametrize("wrapper", ["VALUE", "if (sum(unique(%x).0) > 0f) { VALUE } else { %x }"])
def test_an_operator_that_no_gradient_flows_through_needs_no_rule(wrapper):
    value = "where(unique(%x).0 > 0f, %x, 0f) * unique(zeros_like(%x) + [2f, 2f]).0"
    mod = parse(f"def @main(%x: Tensor[(2), float32]) {{ {wrapper.replace('VALUE', value)} }}")
    assert_close(run(differentiated(mod), np.float32([2, 1]))[1], ([2, 0],))


@pytest.mark.parametrize(
    ("text", "mode", "message"),
    [
        ("(%x: Tensor[(2), float32]) {\n unique(%x) }", "higher_order", "2:2: cannot differentiate unique: it has no"),
        (
            "(%x: Tensor[(2), float32]) { if (True) { %x } else {\n unique(%x).0 } }",
            "higher_order",
            "2:2: cannot differentiate unique",
        ),
        (
            '(%x: Tensor[(1), float32]) {\n scatter_nd(%x, [[0]], %x, mode="mul") }',
            "higher_order",
            '2:2: cannot differentiate scatter_nd: .* not for "mul"',
        ),
        ("(%x: f64) {\n if (True) { %x } else { %x } }", "first_order", '2:2: the mode "first_order" .* an `if`'),
        ("(%x: f64) { let %f = fn (%y: f64) -> f64 { %f(%y) }; %f(%x) }", "first_order", "recursion"),
        ("(%f: fn (f64) -> f64) { %f(1') }", "higher_order", "1:5: .* takes or returns fn"),
        ("(%x: f64) { fn () { %x } }", "higher_order", "1:5: .* takes or returns fn"),
        ("(%x: f64) { ref(%x) }", "higher_order", "1:5: .* takes or returns ref"),
        ("(%x: Box) { 1f } type Box { Held(ref(f64)) }", "higher_order", "1:5: .* holds ref"),
        ("[A](%x: A) { %x }", "higher_order", "type parameters"),
        ("(%x: f64) { %x + 1 }", "higher_order", "int32"),
        ("(%x: f64) { %x }", "forward", "unknown mode forward"),
    ],
)
def test_refusals_leave_the_module_alone(text, mode, message):
    mod = parse(f"def @main{text}")
    with pytest.raises(relay.RelayError, match=message):
        gradient(mod["main"], mod, mode)
    assert len(mod.functions) == 1


@pytest.mark.parametrize(("x", "slope"), [(-4, 3), (0, 3), (4, 3.5)])
def test_a_value_that_a_run_leaves_unused_adds_nothing(x, slope):
    mod = parse(
        "def @main(%x: f64) { let %y = sqrt(%x) * %x; let %z = %x * 3'; if (%x > 0') { %y + %x / 2' } else { %z } }"
    )
    assert run(differentiated(mod), float(x))[1] == (slope,)


def test_a_gradient_that_is_zero_on_the_tape_still_has_a_gradient():
    mod = parse("def @main(%x: f64) { let %y = %x * 3'; if (%x < 1') { %y * %y } else { %y } }")
    assert run(differentiated(first_gradient(mod)), 0.0) == (0, (18,))


def test_the_training_example_learns():
    losses = runpy.run_path(str(ROOT / "examples" / "train.py"))["train"]()
    assert losses[0] > 1 and losses[-1] < 0.05
