"""Visitors and mutators of expressions and types."""

import pytest
from support import check, evaluate

import relay

DEPTH = 5000


def chain(x):
    for _ in range(DEPTH):
        x = x + relay.const(1)
    return x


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


def test_with_fields_changes_only_what_it_is_given():
    main = check("def @main(%x: float32, Name=1) { clip(%x, a_min=0f, a_max=1f) }")["main"]
    assert relay.function.FunctionWithFields(main, list(main.params), main.body) is main
    body = relay.expr.CallWithFields(main.body, args=[-main.params[0]])
    assert body.span is main.body.span
    expected = check("def @main(%x: float32, Name=1) { clip(negative(%x), a_min=0f, a_max=1f) }")["main"]
    relay.assert_structural_equal(relay.function.FunctionWithFields(main, body=body), expected)
    let = relay.parse_expr("let %a = 1; if (True) { %a } else { (2, 3).0 }")
    field = relay.expr.TupleGetItemWithFields(let.body.false_branch, index=1)
    changed = relay.expr.LetWithFields(let, body=relay.expr.IfWithFields(let.body, relay.const(False), None, field))
    assert relay.create_executor().evaluate(changed) == 3


def test_type_visitors():
    class Halve(relay.TypeMutator):
        def visit_tensor_type(self, ty):
            return relay.TensorType(ty.shape, "float16")

    class Names(relay.TypeVisitor, list):
        def visit_type_var(self, ty):
            self.append(ty.name_hint)

        visit_global_type_var = visit_type_var

    ty = check("def @main[A](%x: List[float32], %r: (A, float32)) { 1f }")["main"].checked_type
    assert str(Halve().visit(ty)) == str(ty).replace("32", "16")
    (names := Names()).visit(ty)
    assert names == ["List", "A", "A"]
    with pytest.raises(NotImplementedError, match="visit_func_type"):
        relay.TypeFunctor().visit(ty)
