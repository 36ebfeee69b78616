"""Building, walking and running programs from Python."""

import numpy as np
import pytest
from support import run

import relay
from relay.testing import check_grad, run_infer_type

DEPTH = 5000


def evaluate(expr):
    return relay.create_executor().evaluate(expr)


def chain(x):
    for _ in range(DEPTH):
        x = x + relay.const(1)
    return x


def test_a_module_built_by_hand_is_the_module_parsed():
    shape, a = relay.GlobalTypeVar("Shape"), relay.TypeVar("A")
    dot, line = relay.Constructor("Dot", [], shape), relay.Constructor("Line", [a], shape)
    s, n = relay.var("s", shape(relay.scalar_type("int32"))), relay.var("n")
    arms = [
        relay.Clause(relay.PatternConstructor(line, [relay.PatternVar(n)]), n),
        relay.Clause(relay.PatternWildcard(), relay.const(0)),
    ]
    mod, length = relay.IRModule(), relay.GlobalVar("length")
    mod[shape] = relay.TypeData(shape, [a], [dot, line])
    mod[length] = relay.Function([s], relay.Match(s, arms))
    mod["main"] = relay.Function([], relay.Tuple([length(line(relay.const(7))), length(dot())]))
    text = """
    type Shape[A] { Dot, Line(A) }
    def @length(%s: Shape[int32]) { match %s { Line(%n) => %n, _ => 0 } }
    def @main() { (@length(Line(7)), @length(Dot)) }
    """
    relay.assert_structural_equal(mod, relay.parse(text))
    assert relay.create_executor(mod=mod).evaluate()() == (7, 0)


def test_scope_builder():
    x, builder = relay.var("x", "int32"), relay.ScopeBuilder()
    square = builder.let("square", x * x)
    with builder.if_scope(square > relay.const(10)):
        builder.ret(square)
    with builder.else_scope():
        builder.ret(-builder.let("next", x + relay.const(1)))
    function = evaluate(relay.Function([x], builder.get()))
    assert (function(4), function(3)) == (16, -4)


def test_scope_builder_needs_both_branches():
    builder = relay.ScopeBuilder()
    with builder.if_scope(relay.const(True)):
        builder.ret(relay.const(1))
    with pytest.raises(relay.RelayError, match="must be followed by else_scope"):
        builder.get()


def test_while_loop_grows_a_tensor():
    i, rows = relay.var("i", "int32"), relay.var("rows", shape=(relay.Any(),), dtype="int32")
    loop = relay.loops.while_loop(
        lambda i, _: i < relay.const(4),
        [i, rows],
        lambda i, rows: [i + relay.const(1), relay.concatenate([rows, relay.reshape(i * i, [1])], 0)],
    )
    assert evaluate(loop(relay.const(1), relay.const([0])))[1].tolist() == [0, 1, 4, 9]


def test_binds_take_arrays():
    x = relay.var("x", shape=(2,), dtype="float64")
    assert relay.create_executor().evaluate(x + x, binds={x: np.array([1.0, 2.0])}).tolist() == [2, 4]


def test_an_expression_cannot_call_a_main_that_is_not_there():
    with pytest.raises(relay.RelayTypeError, match="unknown function @main"):
        evaluate(relay.GlobalVar("main")())


def test_types_and_text():
    x = relay.var("x", shape=(2, 3))
    typed = run_infer_type(relay.nn.dense(x, relay.var("w"), units=5))
    assert typed.checked_type == relay.TensorType((2, 5)) != relay.TensorType((2, 5), "int32")
    assert typed.args[1].checked_type.shape == (5, 3)
    assert (typed.op.name, typed.attrs.units) == ("nn.dense", 5)
    assert "nn.dense(%x, %w, units=5)" in str(typed) and typed.astext().startswith('#[version = "0.0.5"]')
    with pytest.raises(relay.RelayError, match="InferType"):
        _ = relay.exp(x).checked_type


def test_a_visitor_meets_each_node_once_at_any_depth():
    class Count(relay.ExprVisitor):
        calls = 0

        def visit_call(self, call):
            self.calls += 1
            super().visit_call(call)

    deep, count = chain(relay.var("x", "int32")), Count()
    count.visit(deep * deep)
    assert count.calls == DEPTH + 1


def test_a_mutator_rebuilds_at_any_depth():
    class Subtract(relay.ExprMutator):
        def visit_call(self, call):
            return relay.subtract(*map(self.visit, call.args))

    x = relay.var("x", "int32")
    function = relay.Function([x], chain(x))
    assert relay.ExprMutator().visit(function) is function
    assert evaluate(Subtract().visit(function))(0) == -DEPTH


def test_bind_and_analysis_at_any_depth():
    x, y = relay.var("x", "int32"), relay.var("y", "int32")
    deep = chain(x) * y
    assert relay.analysis.free_vars(deep) == [x, y]
    bound = relay.bind(relay.Function([x, y], deep), {y: relay.const(2)})
    assert bound.params == (x,) and evaluate(bound)(1) == 2 * (DEPTH + 1)
    assert relay.analysis.well_formed(bound)
    assert not relay.analysis.well_formed(relay.Let(x, y, bound))
    assert not relay.analysis.well_formed(relay.Tuple([relay.Let(x, y, x), x]))


def test_params_are_given_once_and_results_are_the_callers():
    mod = relay.parse("def @main(%x: Tensor[(2), int32], %w: Tensor[(2), int32]) { (%x * %w, %x, %w + %w) }")
    function = relay.create_executor(mod=mod, params={"w": np.int32([2, 3]), "other": 0}).evaluate()
    x = np.int32([1, 2])
    for result in function(x):
        result[...] = 0
    assert [each.asnumpy().tolist() for each in function(x=x)] == [[2, 6], [1, 2], [4, 6]]


@pytest.fixture(scope="module")
def cube():
    @relay.register_op(
        "tests.cube",
        kernel=lambda data, *, scale: scale * data**3,
        gradient=lambda call, grad: [grad * call.args[0] * call.args[0] * relay.const(3 * call.attrs.scale)],
    )
    def cube(data: relay.TensorType, *, scale: float = 1.0):
        """A multiple of the third power."""
        return data

    return cube


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_registered_operator_parses_and_runs(cube, target):
    assert run("tests.cube([1f, 2f], scale=2f) + 1f", target=target).tolist() == [3, 17]


def test_a_registered_operator_has_a_builder_and_a_gradient(cube):
    x = relay.var("x", shape=(3,))
    check_grad(relay.Function([x], cube(x, scale=0.5)), [np.float32([1, -2, 3])])
    with pytest.raises(relay.RelayTypeError, match="scale must be a number"):
        run('tests.cube(1f, scale="big")')


def test_a_kernel_must_keep_to_its_rule_and_leave_its_inputs_alone():
    relay.register_op("tests.shorten", kernel=lambda data: data[1:])(lambda data: data)
    relay.register_op("tests.overwrite", kernel=lambda data: np.negative(data, out=data))(lambda data: data)
    with pytest.raises(relay.RelayRuntimeError, match=r"the kernel gives Tensor\[\(1\), float32\]"):
        run("tests.shorten([1f, 2f])")
    with pytest.raises(relay.RelayRuntimeError, match="read-only"):
        run("tests.overwrite(-[1f, 2f])")
    with pytest.raises(relay.RelayError, match="already an operator called add"):
        relay.register_op("add")(lambda data: data)


def test_an_extracted_value_comes_with_the_definitions_that_it_uses():
    module = relay.parse("""
        type Box { Boxed(float32) }
        def @open(%box: Box[]) { match (%box) { Boxed(%x) => %x } }
        def @twice(%x: float32) { @open(Boxed(%x + %x)) }
        def @unused() { 1 }
        def @main(%x: float32) { @twice(%x) + 1f }""")
    part = relay.analysis.extract_intermediate_expr(module, 0)
    assert {var.name_hint for var in part} == {"main", "open", "twice"}
    assert relay.create_executor(mod=part).evaluate()(3.0) == 6
