"""Building programs from Python."""

import pytest
from support import check, evaluate

import relay
from relay.testing import run_infer_type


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


def test_types_and_text():
    x = relay.var("x", shape=(2, 3))
    typed = run_infer_type(relay.nn.dense(x, relay.var("w"), units=5))
    assert typed.checked_type == relay.TensorType((2, 5)) != relay.TensorType((2, 5), "int32")
    assert typed.args[1].checked_type.shape == (5, 3)
    assert (typed.op.name, typed.attrs.units) == ("nn.dense", 5)
    assert "nn.dense(%x, %w, units=5)" in str(typed) and typed.astext().startswith('#[version = "0.0.5"]')
    with pytest.raises(relay.RelayError, match="InferType"):
        _ = relay.exp(x).checked_type


def test_a_module_maps_names_to_its_globals():
    mod = relay.parse("type T { A } def @main() { A }")
    assert mod.global_var_map_ == {"main": mod.get_global_var("main")}
    assert mod.global_type_var_map_ == {"T": mod.get_global_type_var("T")}


def test_json_of_an_expression():
    call = relay.var("x", shape=(2,)) * relay.const(0.1)
    assert relay.structural_equal(relay.ir.load_json(relay.ir.save_json(call)), call, map_free_vars=True)


def test_type_args():
    main = check("def @first[A, B](%p: (A, B)) { %p.0 }\ndef @main(%x: int8) { @first((%x + %x, 1f)) }")["main"]
    int8, float32 = map(relay.scalar_type, ("int8", "float32"))
    assert main.body.type_args == (int8, float32)
    assert main.body.args[0][0].type_args == (int8, int8)
    assert (relay.var("a") + relay.var("b")).type_args == ()


@pytest.mark.parametrize(("value", "dtype"), [(300, "int8"), (1e39, None), (2**40, None), (70000, "float16")])
def test_a_constant_out_of_range_is_refused(value, dtype):
    with pytest.raises(relay.RelayError, match=r"cannot hold|does not fit"):
        relay.const(value, dtype)
