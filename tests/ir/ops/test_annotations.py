"""Annotations give back any value. The operators of lowered programs check, and say why they do not run."""

import numpy as np
import pytest
from support import apply

import relay
from relay.ir.attrs import Attrs, MetaObject
from relay.ir.dims import SizeVar

MARKS = ("bitpack_start", "bitpack_end", "checkpoint", "stop_fusion", "with_funcid")
ANNOTATIONS = {
    **{f"annotation.{name}": "" for name in MARKS},
    "annotation.compiler_begin": ', compiler="dnnl"',
    "annotation.compiler_end": ', compiler="dnnl"',
    "annotation.cast_hint": ', dtype="int8"',
    "on_device": ", constrain_result=True",
    "device_copy": "",
    "debug": ", debug_func=None",
}
PROGRAM = """
def @double(%y: Tensor[(2, 3), float32]) {{ %y + %y }}
def @main(%x: Tensor[(2, 3), float32]) {{ {} }}
"""
STORAGE = "memory.alloc_storage(24i64, [6i64], 64i64)"


def checked(body):
    return relay.transform.InferType()(relay.parse(PROGRAM.format(body)))


def run(body):
    return relay.create_executor("debug", mod=checked(body)).evaluate()(np.full((2, 3), 1.5, np.float32))


@pytest.mark.parametrize(("name", "attrs"), ANNOTATIONS.items())
def test_annotations_pass_tensors_tuples_and_functions(name, attrs):
    body = f"let %f = {name}(@double{attrs}); %f({name}(({name}(%x{attrs}), 1){attrs}).0)"
    assert run(body).tolist() == [[3] * 3] * 2


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("call_lowered(@double, (%x,))", "Tensor[(2, 3), float32]"),
        ("vm.invoke_tvm_op(@double, (%x,), (%x,), __dict__=None)", "()"),
        ('vm.shape_of(%x, dtype="int64")', "Tensor[(2), int64]"),
        ("vm.reshape_tensor(%x, [6], newshape=[6])", "Tensor[(6), float32]"),
        (f'memory.alloc_tensor({STORAGE}, 0, [6], dtype="int32", assert_shape=[6])', "Tensor[(6), int32]"),
        ("memory.kill(%x)", "()"),
        ('auto_scheduler_layout_transform(%x, src_layout="2i3j", dst_layout="3j2i")', "Tensor[(3, 2), float32]"),
    ],
)
def test_lowered_operators_check_but_do_not_run(body, expected):
    assert str(checked(body)["main"].checked_type.ret_type) == expected
    with pytest.raises(relay.RelayError, match="before TVM compiled it"):
        run(body)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("call_lowered(%x, (%x,))", "must be a function"),
        ("call_lowered(@double, (1,))", "call_args must be"),
        ("vm.invoke_tvm_op(@double, (%x,), ())", "outs must be"),
        ("memory.alloc_tensor(%x, 0, [6], assert_shape=[6])", "storage must be"),
    ],
)
def test_lowered_operators_refuse_wrong_types(body, message):
    with pytest.raises(relay.RelayError, match=message):
        checked(body)


def test_names_that_tvm_only_lists():
    assert apply("hardswish", np.float32([-4, -1.5, 0, 4])).tolist() == [0, -0.375, 0, 4]
    inputs = [relay.Constant(np.int32(values)) for values in ([1, 2, 3], [2], [9])]
    call = relay.Call(relay.Op.get("scatter"), inputs)
    mod = relay.IRModule.from_expr(call)
    assert relay.create_executor("debug", mod=mod).evaluate()().tolist() == [1, 2, 9]


def test_an_index_map_survives_printing_and_gives_the_rank():
    row, column = SizeVar("i"), SizeVar("j")
    index_map = MetaObject("tir.IndexMap", Attrs(initial_indices=(row, column), final_indices=(column, row, 0)))
    data = relay.Var("x", relay.TensorType((2, 3)))
    call = relay.Call(relay.Op.get("meta_schedule_layout_transform"), [data], {"index_map": index_map})
    module = relay.transform.InferType()(relay.parse(relay.IRModule.from_expr(relay.Function([data], call)).astext()))
    assert str(module["main"].ret_type) == "Tensor[(?, ?, ?), float32]"
