"""Random numbers. The state is an explicit key, so every operator here is a pure function."""

from relay.ir import dims
from relay.ir.attrs import DType, Ints
from relay.ir.dims import Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.types import TensorType, TupleType, Type, scalar_type

KEY = TensorType((10,), "uint64")


def _require_key(key: TensorType) -> None:
    require(key.dtype == KEY.dtype and dims.shapes_may_equal(key.shape, KEY.shape), f"key must be {KEY}, not {key}")


def _draw(key: TensorType, shape: Shape, dtype: str) -> Type:
    _require_key(key)
    require(-1 not in shape, f"the result's shape {dims.show(shape)} has a negative size")
    return TupleType((KEY, TensorType(shape, dtype)))


def _draw_floats(key: TensorType, first: TensorType, second: TensorType, shape: Ints, dtype: str) -> Type:
    require(dtype in ("float32", "float64"), f'out_dtype must be float32 or float64, not "{dtype}"')
    require(first == second == scalar_type(dtype), f"the parameters must be {dtype} scalars, not {first} and {second}")
    return _draw(key, shape, dtype)


def _parameters(key: TensorType, *, out_shape: Ints, out_dtype: str) -> list[Type]:
    return [scalar_type(out_dtype)] * 2 if out_dtype else []


@operator("random.threefry_generate")
def threefry_generate(key: TensorType, *, out_shape: Ints) -> Type:
    """The next key, and random uint64s. A key is a `Tensor[(10), uint64]`; using one twice repeats its numbers."""
    return _draw(key, out_shape, "uint64")


@operator("random.threefry_split")
def threefry_split(key: TensorType) -> Type:
    """Two keys whose streams are independent of each other. Use them in place of `key`."""
    _require_key(key)
    return TupleType((KEY, KEY))


@operator("random.uniform", decides=_parameters)
def uniform(key: TensorType, low: TensorType, high: TensorType, *, out_shape: Ints, out_dtype: DType = "") -> Type:
    """The next key, and numbers spread evenly from `low` up to `high`, scalars of `out_dtype` (float32 or float64)."""
    return _draw_floats(key, low, high, out_shape, out_dtype)


@operator("random.normal", decides=_parameters)
def normal(key: TensorType, mean: TensorType, scale: TensorType, *, out_shape: Ints, out_dtype: DType = "") -> Type:
    """The next key, and normal numbers. `mean` and the deviation `scale` are scalars, as in `random.uniform`."""
    return _draw_floats(key, mean, scale, out_shape, out_dtype)


@operator("random.multinomial")
def multinomial(key: TensorType, probs: TensorType, *, num_samples: int = 1) -> Type:
    """The next key, and `num_samples` int32 indices into the last axis of `probs`, drawn with replacement.

    The weights need not add up to 1, and negative ones count as 0.
    """
    require(probs.rank and probs.shape[-1] != 0, f"probs must have a last axis that is not empty, but is {probs}")
    return _draw(key, (*probs.shape[:-1], num_samples), "int32")
