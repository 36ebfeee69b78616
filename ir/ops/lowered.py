"""The operators that TVM's compiler writes as it lowers a program. They parse, print and check, but do not run."""

import re
from functools import partial

from relay.ir import dtypes
from relay.ir.attrs import NO_ATTRS, Dims, DType
from relay.ir.dims import ANY
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Constant
from relay.ir.op import Fusion, operator
from relay.ir.ops.constraints import require_integer, require_rank
from relay.ir.ops.shapes import shape_held_by
from relay.ir.types import (
    STORAGE,
    UNIT,
    FuncType,
    TensorType,
    TupleType,
    Type,
    scalar_type,
    types_may_equal,
)

_REMEDY = "use the program as it was before TVM compiled it"

_calls_machine_code = partial(operator, cannot_run=f"it calls a function that TVM has lowered; {_REMEDY}")
_manages_memory = partial(operator, cannot_run=f"it belongs to the memory plan of TVM's virtual machine; {_REMEDY}")
_serves_a_schedule = partial(operator, cannot_run=f"its layout belongs to a kernel that TVM has tuned; {_REMEDY}")


def _function(ty: Type) -> FuncType:
    if not isinstance(ty, FuncType):
        raise RelayError(f"the first input must be a function, not {ty}")
    return ty


def _require_tuple(given: Type, expected: tuple[Type, ...], name: str) -> None:
    require(types_may_equal(given, TupleType(expected)), f"{name} must be {TupleType(expected)}, not {given}")


@_calls_machine_code("call_lowered")
def call_lowered(func: Type, call_args: Type, *, metadata: object = NO_ATTRS) -> Type:
    """Calls a lowered function with the fields of the tuple `call_args`."""
    _require_tuple(call_args, _function(func).arg_types, "call_args")
    return _function(func).ret_type


@_calls_machine_code("vm.invoke_tvm_op", has_effect=True)
def invoke_tvm_op(op: Type, ins: Type, outs: Type, *, __dict__: object = None) -> Type:
    """Calls a lowered function with the tuple `ins`, writes its results to the tuple `outs`, and gives `()`.

    `__dict__` holds the attributes that the function had before it was lowered.
    """
    result = _function(op).ret_type
    _require_tuple(ins, _function(op).arg_types, "ins")
    _require_tuple(outs, result.fields if isinstance(result, TupleType) else (result,), "outs")
    return UNIT


@_manages_memory("memory.alloc_storage")
def alloc_storage(
    size: TensorType,
    shape: TensorType,
    alignment: TensorType,
    *,
    dtype: DType = "float32",
    virtual_device: object = None,
) -> Type:
    """A `Storage[]` of `size` bytes. `size` and `alignment` are int64 scalars."""
    require(size == alignment == scalar_type("int64"), f"size and alignment must be int64, not {size} and {alignment}")
    return STORAGE


@_manages_memory("memory.alloc_tensor")
def alloc_tensor(
    storage: Type,
    offset: TensorType,
    shape: TensorType,
    *,
    dtype: DType = "float32",
    const_shape: object = None,
    assert_shape: Dims | None = None,
) -> Type:
    """A tensor within `storage`. Its type has the shape in the constant `const_shape`, or else `assert_shape`."""
    require(storage == STORAGE, f"storage must be {STORAGE}, not {storage}")
    if isinstance(const_shape, Constant):
        require_rank(const_shape.known_type, 1, "const_shape")
        require_integer(const_shape.known_type, "const_shape")
        return TensorType(const_shape.array.tolist(), dtype)
    if const_shape is not None:  # Its value was left out with the metadata.
        return TensorType(shape_held_by(shape, "shape"), dtype)
    if assert_shape is None:
        raise RelayError("const_shape or assert_shape must be given")
    return TensorType(assert_shape, dtype)


@_manages_memory("memory.kill", has_effect=True)
def kill(to_free: Type) -> Type:
    """Frees a value after its last use, and gives `()`."""
    return UNIT


@_manages_memory("vm.shape_of")
def shape_of(tensor: TensorType, *, dtype: DType = "") -> Type:
    """The virtual machine's `shape_of`."""
    return TensorType((tensor.rank,), dtype or "int64")


@_manages_memory("vm.reshape_tensor")
def reshape_tensor(data: TensorType, shape: TensorType, *, newshape: Dims) -> Type:
    """The virtual machine's `reshape`, which shares its input's memory. Its type has the shape `newshape`."""
    return data.with_shape(newshape)


@_serves_a_schedule("auto_scheduler_layout_transform", Fusion.INJECTIVE)
def auto_scheduler_layout_transform(data: TensorType, *, src_layout: str, dst_layout: str) -> Type:
    """Tiles a weight. A layout such as `4i8j2i` has the size and the name of each axis."""
    require(re.fullmatch(r"(\d{1,18}[A-Za-z_]+)*", dst_layout), f'"{dst_layout}" is not a list of sizes and names')
    return data.with_shape(map(int, re.findall(r"\d+", dst_layout)))


@_serves_a_schedule("meta_schedule_layout_transform", Fusion.INJECTIVE)
def meta_schedule_layout_transform(data: TensorType, *, index_map: object) -> Type:
    """Moves each element of a weight as `index_map` says. The result has a `?` for each index that the map gives."""
    indices = getattr(index_map, "fields", NO_ATTRS).get("final_indices")
    if not isinstance(indices, tuple):
        raise RelayError("index_map must be a tir.IndexMap from the metadata section")
    return data.with_shape(ANY for _ in indices)


@_serves_a_schedule("qnn.contrib_dense_pack", Fusion.ANCHOR)
def contrib_dense_pack(
    data: TensorType,
    weight: TensorType,
    input_zero_point: TensorType,
    weight_zero_point: TensorType,
    input_scale: TensorType,
    weight_scale: TensorType,
    *,
    units: int | None = None,
    out_dtype: DType = "",
    weight_layout: str = "NC",
) -> Type:
    """`qnn.dense` of a matrix and a weight tiled to rank 4, whose axes 0 and 2 make up the units."""
    require_rank(data, 2, "data")
    require_rank(weight, 4, "weight")
    require(dtypes.is_integer(out_dtype), "out_dtype must be an integer dtype")
    return TensorType((data.shape[0], weight.shape[0] * weight.shape[2]), out_dtype)
