"""Elementwise and index-map kernels."""

import numpy as np
import pytest
from kernel_checks import agrees, plan_of, program, random, tuple_of
from kernel_targets import is_stand_alone
from support import run

from relay.c.helpers import C_TYPES
from relay.ir import dtypes
from relay.ir.errors import RelayError

UNARY = "abs ceil floor negative nn.relu round sign trunc isnan isinf isfinite logical_not"
BINARY = "add subtract multiply maximum minimum equal not_equal less greater_equal logical_and logical_or logical_xor"
DIVISIONS = "divide floor_divide floor_mod mod trunc_divide"
REAL = "acos acosh asin asinh atan atanh cos cosh erf exp log log10 log2 rsqrt sigmoid sin sinh sqrt tan tanh"


def skip_stand_alone(target):
    if is_stand_alone(target):
        pytest.skip("C has no such dtype")


def calls(names, args):
    return [f"{name}({args})" for name in names.split()]


def awkward(dtype):
    if dtypes.is_float(dtype):
        values = [0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 1, -1, 3, 7.3, -100, 1e-6, np.inf, -np.inf, np.nan]
        with np.errstate(all="ignore"):
            return np.array(values).astype(dtypes.to_numpy(dtype))
    low, high = dtypes.integer_range(dtype)
    return np.array([n for n in (low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, 31, 64, high - 1, high) if n >= low], dtype)


def identical(target, body, **inputs):
    text = program(body, **inputs)
    for number, (got, wanted) in enumerate(zip(run(text, target=target, **inputs), run(text, **inputs))):
        kind = "float64" if dtypes.is_float(dtypes.from_numpy(wanted.dtype)) else wanted.dtype
        np.testing.assert_array_equal(got.numpy().astype(kind), wanted.numpy().astype(kind), f"result {number}")


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integer_arithmetic_is_exact(target, dtype):
    x = awkward(dtype)
    bitwise = "bitwise_and bitwise_or bitwise_xor left_shift right_shift power"
    results = [
        *calls(f"{UNARY} bitwise_not", "%y"),
        *calls(f"{BINARY} {bitwise}", "%x, %y"),
        *calls(DIVISIONS, "%x, %z"),
    ]
    identical(target, tuple_of([*results, "clip(%y, a_min=-3.5f, a_max=1e30f)"]), x=x[:, None], y=x, z=x[x != 0])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_float_arithmetic_is_exact(target, dtype):
    x = awkward(dtype)
    results = [*calls(UNARY, "%y"), *calls(f"{BINARY} {DIVISIONS}", "%x, %y"), "%x * %y + %x * %x"]
    results += ["clip(%y, a_min=-0.3f, a_max=2.1f)", "nn.leaky_relu(%y, alpha=0.1f)", "where(%x, %x, %y)"]
    identical(target, tuple_of(results), x=x[:, None], y=x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_real_functions(target, dtype):
    powers = ["power(%x, %y)", f'power(%y, cast(3, dtype="{dtype}"))']
    agrees(target, tuple_of(calls(REAL, "%y") + powers), x=awkward(dtype)[:, None], y=awkward(dtype))


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "int8", "int64", "uint32"])
def test_casts(target, source):
    x = awkward(source)
    x = x[np.isfinite(x)] * x.dtype.type(3)
    kept = [
        dtype for dtype in dtypes.RUNNABLE if dtype != "uint64" and (not is_stand_alone(target) or dtype in C_TYPES)
    ]
    identical(target, tuple_of(f'cast(%x, dtype="{dtype}")' for dtype in kept), x=x)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_and_the_roundings_beside_it(target, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtypes.to_numpy(dtype))
    half = 1 << (12 if dtype == "float16" else 15)
    beside = every.astype("float32").view("uint32")[:, None] + np.uint32([half - 1, half, half + 1])
    small = np.arange(2**12, dtype="float32") * 2.0**-26
    y = np.concatenate([beside.view("float32").ravel(), small])
    with np.errstate(invalid="ignore"):  # Some are signalling NaNs.
        identical(target, f'(cast(%x, dtype="float32"), cast(%y, dtype="{dtype}"))', x=every, y=y)


def test_four_bit_integers_are_left_to_the_host(target):
    skip_stand_alone(target)
    body = """%0 = cast(-%x, dtype="int4") + cast(3, dtype="int4"); (%0, -cast(transpose(%0), dtype="int32"))"""
    identical(target, body, x=random(3, 5, dtype="int8"))


@pytest.mark.parametrize("dtype", ["e4m3_float8", "e5m2_float8"])
def test_every_float8_and_every_rounding_to_one(target, dtype):
    skip_stand_alone(target)
    body = f'(cast(%x, dtype="float32"), cast(%y, dtype="{dtype}"))'
    every = np.arange(256, dtype=np.uint8).view(dtypes.to_numpy(dtype))
    identical(target, body, x=every, y=np.arange(2**16, dtype=np.uint16).view(np.float16))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_vectors_with_a_remainder_and_a_broadcast(target, dtype):
    inputs = {"x": random(3, 21, 37, dtype=dtype), "y": random(21, 1, dtype=dtype), "z": random(37, dtype=dtype)}
    agrees(target, "maximum(%x * %y, %z) - %x", launches=1, **inputs)


def test_index_maps_fuse_into_one_kernel(target):
    maps = [
        "transpose(%x, axes=[2, 0, 1])",
        "reshape(transpose(reshape(%x, newshape=[12, 5, 40]), axes=[1, 0, 2]), newshape=[-1, 8])",
        "strided_slice(%x, begin=[5, 1, 4], end=[0, 9, 36], strides=[-1, 1, 1])",
        "strided_slice(%x, begin=[0, 0, 1], end=[6, 10, 37], strides=[1, 1, 1])",
        "concatenate((%x, -%x, strided_slice(%x, begin=[1], end=[4], strides=[1], axes=[2])), axis=2)",
        "nn.pad(%x, 1.5f, pad_width=[[1, 0], [-2, 3], [4, 8]])",
        'nn.pad(%x, 0, pad_width=[[0, 0], [2, 3], [1, 2]], pad_mode="reflect")',
        "tile(reverse(%x, axis=2), reps=[2, 1, 3])",
        "repeat(%x, repeats=3, axis=2)",
        'layout_transform(%x, src_layout="NCW", dst_layout="NCW4c")',
        "split(%x, indices_or_sections=[3, 4], axis=1).2",
        'image.resize1d(%x, size=[57], roi=[0f, 0f], method="linear")',
    ]
    body = tuple_of(f"{view} * 2f" for view in maps)
    agrees(target, body, x=random(6, 10, 40))
    assert all(len(plan_of(f"{view} * 2f", x=random(6, 10, 40)).steps) == 1 for view in maps)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 68, 100), "float32"), ((2, 72, 136), "float16"), ((2, 67, 131), "int8")]
)
def test_transposes(target, shape, dtype):
    agrees(
        target,
        "transpose(%x, axes=[0, 2, 1]) + %y",
        launches=1,
        x=random(*shape, dtype=dtype),
        y=random(shape[1], dtype=dtype),
    )


def test_many_inputs_and_long_chains_are_cut(target):
    parts = tuple_of(f"%x + {number}" for number in range(300))
    agrees(target, f"concatenate({parts}, axis=0)", x=random(2, dtype="int32"))
    chain = "".join(f"%{n + 1} = %{n} + transpose(%{n});" for n in range(30))
    agrees(target, f"%0 = %x * %x; {chain} %30", x=random(5, 5, dtype="int32"))
    chain = "".join(f"%{n + 1} = %{n} + %x;" for n in range(3000))
    plan = plan_of(f"%0 = %x * %x; {chain} %3000", x=random(5))
    assert len(plan.steps) < 60 and len({step.kernel for step in plan.steps}) <= 4


@pytest.mark.parametrize(
    "step",
    [
        "reshape(transpose(reshape({0}, newshape=[5, 7, 6]), axes=[2, 0, 1]), newshape=[14, 15])",
        "strided_slice(concatenate(({0}, {0}), axis=1), begin=[0, 4], end=[14, 19], strides=[1, 1])",
    ],
)
def test_deep_index_maps_take_linear_time(target, step):
    chain = "".join(f"%{n + 1} = {step.format(f'%{n}')};" for n in range(40))
    agrees(target, f"%0 = -%x; {chain} %40", x=random(14, 15))


def test_gathers(target):
    indices = np.random.default_rng(0).integers(-7, 7, (7, 9, 8))
    results = [f'take(%x, %i * 3i64, axis=1, mode="{mode}")' for mode in ("clip", "wrap")]
    results += ['take(%x, %i, axis=1, batch_dims=1, mode="fast")', "gather(%x, %i, axis=0)", "take(%x, %i)"]
    results += ["gather_nd(%x, strided_slice(%i, begin=[0], end=[2], strides=[1]))"]
    agrees(target, tuple_of(results), x=random(7, 9, 8), i=indices)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("strided_slice(%x / (%x - 3), begin=[0], end=[1], strides=[1])", "division by zero"),
        ("gather(%x, %x * 1000000, axis=0)", "out of range"),
    ],
)
def test_faults_are_errors(target, body, message):
    x = np.arange(5, dtype=np.int32)
    with pytest.raises(RelayError, match=message):
        run(program(body, x=x), x, target=target)


def test_empty_tensors(target):
    body = "(%e + %e, concatenate((%e, %x), axis=0), sum(%e, axis=[0]), nn.matmul(%e, %e, transpose_a=True))"
    agrees(target, body, e=random(0, 4), x=random(2, 4))


def test_indices_past_32_bits(target):
    x = random(1, 70001)
    body = """%0 = reshape(broadcast_to(%x, shape=[50000, 70001]), newshape=[-1]);
              strided_slice(%0, begin=[3], end=[3500050000i64], strides=[7000003])"""
    np.testing.assert_array_equal(
        run(program(body, x=x), x, target=target), x[0, np.arange(3, 3500050000, 7000003) % 70001]
    )
