"""The small parts of TVM's API that toolchains lean on."""

import pickle

import numpy as np
import pytest
from support import check

import relay
from relay.frontend import common
from relay.op import padding
from relay.prelude import Prelude, StaticTensorArrayOps
from relay.testing.temp_op_attr import TempOpAttr


def test_attribute_getters():
    attrs = relay.nn.conv2d(relay.var("x"), relay.var("w"), strides=2, groups=4).attrs
    assert attrs.get_int_tuple("strides") == (2, 2) and isinstance(attrs.get_str("strides"), relay.Array)
    assert (attrs.get_int("groups"), attrs.get_int("channels"), attrs.get_str("data_layout")) == (4, None, "NCHW")


def test_a_device_has_dlpacks_number():
    kinds = relay.nd.Device
    assert kinds.STR2MASK["llvm"] == kinds.kDLCPU == relay.cpu().device_type == 1
    gpu = relay.device(kinds.kDLCUDA, 1)
    assert (repr(gpu), kinds.MASK2STR[gpu.device_type], gpu.sync()) == ("cuda(1)", "cuda", None)


def test_a_module_maps_names_to_its_globals():
    mod = relay.parse("type T { A } def @main() { A }")
    assert mod.global_var_map_ == {"main": mod.get_global_var("main")}
    assert mod.global_type_var_map_ == {"T": mod.get_global_type_var("T")}


def test_the_star_import_of_patterns_has_what_tvms_module_imports():
    names = {}
    exec("from relay.dataflow_pattern import *\ndef callback(node_map: Dict[DFPattern, List[Expr]]): ...", names)
    assert names["Expr"] is relay.Expr and names["get"]("add") is relay.op.get("add")


def test_boxed_numbers_become_plain_in_a_program():
    three = relay.IntImm("int64", 3)
    assert (
        (three.value, three.dtype)
        == (3, "int64")
        == (lambda back: (back, back.dtype))(pickle.loads(pickle.dumps(three)))
    )
    x = relay.var("x", shape=relay.convert([three, relay.Any()]))
    assert [isinstance(dim, relay.IntImm) for dim in x.type_annotation.shape] == [True, False]
    function = relay.Function([x], x).with_attr("Size", three).with_attr("Scale", relay.tir.const(0.5))
    assert [type(value) for value in function.attrs.values()] == [int, float]
    assert function.without_attr("Scale").attrs == relay.make_node("DictAttrs", Size=3)
    with pytest.raises(relay.RelayError, match=r"cannot be 0\.5"):
        relay.IntImm("int32", 0.5)


@pytest.mark.parametrize(
    ("given", "facts"),
    [(np.float16, ("float16", 16, 1, 2)), ("int8x4", ("int8x4", 8, 4, 4)), ("uint1", ("bool", 1, 1, 1))],
)
def test_data_type(given, facts):
    dtype = relay.DataType(given)
    assert (dtype, dtype.bits, dtype.lanes, dtype.itemsize()) == facts
    assert type(relay.TensorType((7, 11, 13), dtype).dtype) is str


def test_padding_helpers():
    assert (padding.get_pad_tuple1d(2), padding.get_pad_tuple2d([1, 2])) == ((2, 2), (1, 2, 1, 2))
    assert padding.get_pad_tuple3d(range(6)) == (0, 1, 2, 3, 4, 5)
    with pytest.raises(relay.RelayError, match="2 or 4 sizes, not 3"):
        padding.get_pad_tuple2d((1, 2, 3))


def test_a_temporary_attribute_is_put_back_after_an_error():
    op = relay.op.get("exp")
    with TempOpAttr("exp", "Note", 0):
        with pytest.raises(KeyError), TempOpAttr("exp", "Note", 1):
            raise KeyError(op.get_attr("Note"))
        assert op.get_attr("Note") == 0
    assert not op.has_attr("Note")


def test_a_rule_for_a_quantized_operator():
    mod = check("def @main(%x: int8) { qnn.dequantize(%x, 1f, 0) }")
    with TempOpAttr("qnn.dequantize", "FTVMQnnLegalize", print):
        relay.qnn.op.register_qnn_legalize("qnn.dequantize", lambda attrs, args, types: args[0].astype("float32"))
        assert relay.qnn.transform.Legalize()(mod)["main"].body.op.name == "cast"


def test_json_of_an_expression():
    call = relay.var("x", shape=(2,)) * relay.const(0.1)
    assert relay.structural_equal(relay.ir.load_json(relay.ir.save_json(call)), call, map_free_vars=True)


def test_optimize_binds_folds_and_fuses():
    mod = check("def @main(%x: float32, %w: float32) { negative(%x) * (%w + 1f) }")
    optimized, left = relay.optimize(mod, "llvm", {"w": np.float32(2)})
    assert left == {} and len(mod["main"].params) == 2
    assert optimized["main"].body.op.attrs["Primitive"] and "add" not in str(optimized)
    assert relay.create_executor(mod=optimized).evaluate()(np.float32(5)) == -15
    with pytest.raises(relay.RelayError, match="a module is needed, not a tuple"):
        relay.optimize((mod, {}))


def test_type_args():
    main = check("def @first[A, B](%p: (A, B)) { %p.0 }\ndef @main(%x: int8) { @first((%x + %x, 1f)) }")["main"]
    int8, float32 = map(relay.scalar_type, ("int8", "float32"))
    assert main.body.type_args == (int8, float32)
    assert main.body.args[0][0].type_args == (int8, int8)
    assert (relay.var("a") + relay.var("b")).type_args == ()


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


def test_what_an_importer_asks():
    x = common.new_var("x", shape=(2, relay.Any(), 3))
    y = common.get_relay_op("relu")(relay.transpose(x))
    assert common.infer_shape(y) == (3, relay.Any(), 2) == common.infer_type(y).checked_type.shape
    assert common.infer_channels(y) == 3 and common.shape_of(y, start=2).data.tolist() == [2]
    assert common.infer_value(common.shape_of(y, end=2), {"x": np.zeros((2, 5, 3), "float32")}).tolist() == [3, 5]
    assert len(common.infer_shape(relay.split(y, 3)).fields) == 3
    with pytest.raises(relay.RelayError, match="an expression is needed, not a ndarray"):
        common.infer_shape(np.ones(2))
    assert common.try_infer_value(y) == (y, False)
    assert common.try_infer_value(relay.const(2) + relay.const(3), int) == (5, True)
    assert common.infer_value_simulated(relay.ndarray_size(relay.var("z", shape=(2, 3))), {}) == 6
    folded = common.fold_constant(x * (relay.const(2.0) + relay.const(3.0)))
    assert folded.args[0] is x and folded.args[1].data == 5


def test_set_span_names_only_the_new_nodes():
    first = common.set_span(relay.exp(relay.var("x", shape=(4,))), "first")
    parts = common.set_span(relay.split(first + relay.const(1), 2), b"second")
    assert (first.span.layer, parts.astuple().args[0].span.layer, first.op.span) == ("first", "second", None)
    with pytest.raises(relay.RelayTypeError, match="layer second"):
        common.infer_type(parts[0])


def test_annotate_spans_gives_an_error_a_line_to_quote():
    mod = relay.IRModule.from_expr(relay.var("x", shape=(2,)) + relay.var("y", shape=(3,)))
    with pytest.raises(relay.RelayTypeError, match=r"(?s)GeneratedSource:\d+:\d+: .*add\(%x, %y\)"):
        relay.transform.AnnotateSpans()(mod)


def test_natural_numbers():
    prelude = Prelude(mod := relay.IRModule())
    mod.import_from_std("nat.rly")
    evaluate, function = relay.create_executor(mod=mod).evaluate, mod.get_global_var
    one, two = (relay.testing.make_nat_expr(prelude, n) for n in (1, 2))
    assert relay.testing.count(prelude, evaluate(function("nat_add")(function("nat_double")(two), one))) == 5
    assert relay.testing.count(prelude, evaluate(function("nat_double"))(relay.testing.make_nat_value(prelude, 4))) == 8
    digits = prelude.cons(relay.const(1), prelude.cons(relay.const(2), prelude.nil()))
    updated = function("nat_update")(digits, one, relay.const(7))
    assert evaluate(relay.Tuple([prelude.hd(updated), function("nat_nth")(updated, one)])) == (1, 7)
    with pytest.raises(relay.RelayError, match=r"it has core\.rly, nat"):
        mod.import_from_std("gradient.rly")


def test_static_tensor_arrays():
    prelude = Prelude()
    whole, row, rows = (StaticTensorArrayOps(prelude, "int32", shape) for shape in [(3, 2), (2,), (relay.Any(), 2)])
    for each in whole, row, rows:
        each.register()

    def value(tensor):
        return relay.create_executor(mod=prelude.mod).evaluate(rows.get_global_var("tensor_get_data")(tensor)).tolist()

    data, indices = relay.const([[1, 2], [3, 4], [5, 6]]), relay.const([2, 0])
    array = whole.get_global_var("tensor_array_unstack")(data)
    assert value(row.get_global_var("tensor_array_gather")(array, indices)) == [[5, 6], [1, 2]]
    scattered = row.get_global_var("tensor_array_scatter")(array, indices, array)
    assert value(row.get_global_var("tensor_array_stack")(scattered)) == [[3, 4], [3, 4], [1, 2]]
    empty, held = rows.get_global_var("tensor_array")(relay.const(2)), whole.get_ctor("tensor_constructor")(data)
    pieces = whole.get_global_var("tensor_array_split")(empty, held, relay.const([1, 2]))
    assert value(rows.get_global_var("tensor_array_read")(pieces, relay.const(1))) == [[3, 4], [5, 6]]
    assert value(rows.get_global_var("tensor_array_concat")(pieces)) == data.data.tolist()


@pytest.mark.parametrize(
    ("owner", "name", "advice"),
    [(relay, "quantize", "own framework"), (relay.tir, "For", "no TE, TIR"), (relay.testing, "lstm", "relay.frontend")],
)
def test_what_is_left_out_says_what_to_use(owner, name, advice):
    with pytest.raises(AttributeError, match=f"left out on purpose: .*{advice}"):
        getattr(owner, name)
