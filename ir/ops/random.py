"""Random numbers. TVM's operators are pure functions of a key. The `draw_` ones take none, and have an effect."""

from relay.ir import dims, dtypes
from relay.ir.attrs import DType, Ints
from relay.ir.dims import Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import require_rank
from relay.ir.ops.shapes import stated_shape
from relay.ir.types import TensorType, TupleType, Type, scalar_type, types_may_equal

KEY = TensorType((10,), "uint64")
DRAWS = frozenset(f"random.draw_{kind}" for kind in ("uniform", "uniform_like", "normal", "normal_like", "multinomial"))
"""The operators whose numbers are fresh each time."""


def _require_key(key: TensorType) -> None:
    require(types_may_equal(key, KEY), f"key must be {KEY}, not {key}")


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


def _drawn_floats(shape: Shape, dtype: str) -> Type:
    require(dtypes.is_float(dtype), f"the result must hold floats, not {dtype}")
    return TensorType(shape, dtype)


@operator("random.draw_uniform", has_effect=True)
def draw_uniform(
    *, shape: Ints, dtype: DType = "float32", low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Type:
    """Floats spread evenly from `low` up to `high`, which are fresh each time that the call runs.

    The calls that state one `seed` draw from one sequence, which starts again with each executor. Those without one
    draw from the executor's own, which repeats only if the executor has a seed.
    """
    return _drawn_floats(stated_shape(shape), dtype)


@operator("random.draw_uniform_like", has_effect=True)
def draw_uniform_like(
    data: TensorType, *, dtype: DType = "", low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Type:
    """`random.draw_uniform` in the shape of `data`, and by default its dtype."""
    return _drawn_floats(data.shape, dtype or data.dtype)


@operator("random.draw_normal", has_effect=True)
def draw_normal(
    *, shape: Ints, dtype: DType = "float32", mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Type:
    """Fresh normal floats whose standard deviation is `scale`. `seed` is as in `random.draw_uniform`."""
    return _drawn_floats(stated_shape(shape), dtype)


@operator("random.draw_normal_like", has_effect=True)
def draw_normal_like(
    data: TensorType, *, dtype: DType = "", mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Type:
    """`random.draw_normal` in the shape of `data`, and by default its dtype."""
    return _drawn_floats(data.shape, dtype or data.dtype)


@operator("random.draw_multinomial", has_effect=True)
def draw_multinomial(
    logits: TensorType, *, num_samples: int = 1, dtype: DType = "int32", seed: float | None = None
) -> Type:
    """For each row of `logits`, `num_samples` fresh indices into it, drawn with replacement from its softmax.

    `dtype` is int32 or int64, and `seed` is as in `random.draw_uniform`.
    """
    require_rank(logits, 2, "logits")
    require(dtypes.is_float(logits.dtype), f"logits must hold floats, not {logits.dtype}")
    require(logits.shape[1] != 0, f"logits must have at least one class, but is {logits}")
    require(num_samples >= 0, f"num_samples must not be negative, but is {num_samples}")
    require(dtype in ("int32", "int64"), f'dtype must be int32 or int64, not "{dtype}"')
    return TensorType((logits.shape[0], num_samples), dtype)
