"""Hand-written kernels, right and wrong, on the simulator alone."""

import ml_dtypes
import numpy as np
import pytest

from relay.cuda.device import BoundLaunch, Kernel, Pointer
from relay.cuda.memory import Allocation
from relay.cuda.simulator import device as simulator
from relay.ir.errors import RelayError

FLOATS = "const float* x, float* y"


@pytest.fixture(params=["plain", "optimized"])
def both_builds(request, monkeypatch):
    monkeypatch.setattr(simulator, "_WORTH_OPTIMIZING", -1 if request.param == "optimized" else 1 << 60)


def launch(body, *inputs, like=None, parameters=FLOATS, block=64, grid=1, device=None):
    """Runs `body`, in which `i` is the thread's index, and gives its last parameter."""
    device = device or simulator.SimulatedDevice()
    inputs = inputs or [np.arange(block * grid, dtype="float32")]
    result = np.empty_like(inputs[0] if like is None else like)
    memory = [Allocation(device, array.nbytes) for array in (*inputs, result)]
    for allocation, array in zip(memory, inputs):
        device.upload(allocation.address, np.ascontiguousarray(array))
    pointers = [Pointer(allocation.address, array.nbytes) for allocation, array in zip(memory, inputs)]
    pointers.append(Pointer(memory[-1].address, result.nbytes, writable=True, fresh=True))
    source = f'#include "intrinsics.cuh"\nextern "C" __global__ void k({parameters}) {{ int i = threadIdx.x;\n{body} }}'
    device.record([BoundLaunch(Kernel("k", source, (grid, 1, 1), (block, 1, 1)), tuple(pointers))])(())
    device.download(result, memory[-1].address)
    return result


def test_blocks_reverse_through_shared_memory(device):
    body = """__shared__ float s[96]; int at = blockIdx.x * blockDim.x + i;
              s[i] = x[at]; __syncthreads(); y[at] = s[95 - i];"""
    assert (
        launch(body, block=96, grid=3, device=device).tolist()
        == np.arange(288).reshape(3, 96)[:, ::-1].ravel().tolist()
    )


def test_shuffles_keep_within_their_groups(device):
    body = """y[i] = __shfl_xor_sync(~0u, x[i], 5); y[64 + i] = __shfl_down_sync(~0u, x[i], 3, 8);
              y[128 + i] = __shfl_sync(~0u, x[i], 18, 16); y[192 + i] = __shfl_up_sync(~0u, x[i], 2);"""
    i = np.arange(64)
    expected = [i ^ 5, np.where(i % 8 < 5, i + 3, i), i // 16 * 16 + 2, np.where(i % 32 < 2, i, i - 2)]
    np.testing.assert_array_equal(launch(body, like=np.empty((4, 64), "float32"), device=device), expected)


def test_a_warp_barrier_orders_its_own_lanes(device):
    body = "__shared__ float s[64]; s[i] = x[i]; __syncwarp(); float v = s[i ^ 1]; __syncwarp(); s[i] = v; y[i] = s[i];"
    np.testing.assert_array_equal(launch(body, device=device), np.arange(64) ^ 1)


def test_atomics_do_not_race(device):
    body = """__shared__ float sum; if (i == 0) sum = 0; __syncthreads();
              atomicAdd(&sum, x[i]); __syncthreads(); y[i] = sum;"""
    assert set(launch(body, device=device)) == {63 * 32}


def test_a_constant_table_can_be_read_through_a_pointer():
    body = "static const float table[3] = {5, 6, 7}; const float* volatile p = table; y[i] = p[i % 3];"
    np.testing.assert_array_equal(launch(body), 5 + np.arange(64) % 3)


def test_fresh_memory_is_poisoned():
    body = "__shared__ float s[64]; if (blockIdx.x == 1 && x[0] == 0) s[i] = 1; if (blockIdx.x == 0) y[i] = s[i];"
    assert np.isnan(launch(body, grid=2)).all()


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("__shared__ float s[64]; s[i] = x[i]; y[i] = s[63 - i];", "missing barrier"),
        # In the order in which threads run here, this one would even give the right answer.
        ("__shared__ float s[64]; s[i] = x[i]; y[i] = s[0];", "missing barrier: a read"),
        ("__shared__ float s[64]; s[i] = 1; __syncthreads(); y[i] = s[i / 2]; s[i] = x[i];", "missing barrier"),
        ("__shared__ float s[64]; s[i] = x[i]; __syncwarp(); y[i] = s[i % 32];", "missing barrier"),
        ("y[i + 1] = x[i];", "out of bounds: a write of 4 bytes at offset 256 of argument 1, which has 256"),
        ("y[i] = x[i - 1];", "out of bounds: a read of 4 bytes at offset -4 of argument 0"),
        (
            "__shared__ float s[64], t[64]; s[i + 1] = t[i] = x[i]; __syncthreads(); y[i] = s[i] + t[1];",
            "out of bounds",
        ),
        ("const_cast<float*>(x)[i] = 0;", "argument 0, which it may only read"),
        ("float4 v = *(const float4*)(x + i % 4); y[i] = v.x + v.w;", "misaligned: a read of 16 bytes"),
        ("if (i < 32) __syncthreads();", "divergent barrier"),
        ("if (i < 32) __syncthreads();\nelse __syncthreads();", "divergent barrier: threads wait at lines 3 and 4"),
        ("if (i % 2) __syncwarp(); else __syncthreads();", "divergent barrier"),
        ("unsigned a[4] = {}, b[2] = {}; float c[4] = {}; if (i) mma_f16(c, a, b);", "all 32 lanes"),
    ],
)
def test_faults_are_caught(both_builds, body, complaint):
    with pytest.raises(RelayError, match=f"in kernel k, block .*{complaint}"):
        launch(body)
    np.testing.assert_array_equal(launch("__syncthreads(); y[i] = x[i];"), np.arange(64))


COPY = """__shared__ uint4 s[128]; float* f = (float*)s; const uint4* from = (const uint4*)x + i % 16;
          start_copy(s + i, from, true); group_copies(); start_copy(s + 64 + i, from, false); group_copies();"""


def test_asynchronous_copies_arrive_group_by_group(device):
    if device.chip.capability < 80:
        pytest.skip("cp.async needs sm_80")
    body = "wait_for_copies<1>(); __syncthreads(); y[i] = f[i]; wait_for_copies<0>(); y[i] += f[256 + 4 * i];"
    np.testing.assert_array_equal(launch(COPY + body, device=device), np.arange(64))


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("y[i] = f[4 * i];", "missing wait: a read"),
        ("__syncthreads(); y[i] = f[i];", "missing wait: a read"),
        ("wait_for_copies<1>(); __syncthreads(); y[i] = f[256 + i];", "missing wait: a read"),
        ("wait_for_copies<0>(); start_copy(s + i, from, true); wait_for_copies<0>(); y[i] = f[4 * i];", "missing wait"),
        ("start_copy(s + i, from, true);", "missing wait: a write"),
        ("__syncthreads(); wait_for_copies<0>(); y[i] = f[i];", "missing (barrier|wait)"),
        ("wait_for_copies<0>(); start_copy(s + i, from + 1, true);", "out of bounds: a read of 16 bytes"),
    ],
)
def test_a_missing_wait_is_caught(body, complaint):
    with pytest.raises(RelayError, match=complaint):
        launch(COPY + body)


def test_a_crash_does_not_end_python():
    with pytest.raises(RelayError, match="crashed"):
        launch("__builtin_trap();")


def test_a_block_that_no_gpu_has_is_refused():
    with pytest.raises(RelayError, match="no GPU can launch"):
        launch("", block=1025)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_conversions_agree_with_numpy(device, dtype):
    narrow = np.arange(1 << 16, dtype="uint16").view(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    with np.errstate(all="ignore"):
        wide = narrow.astype("float32")
        ties = (wide / 2 + np.roll(wide, 1) / 2).astype("float32")
        values = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, 0), wide + wide / 2000])
        expected = values.astype(narrow.dtype).astype("float32")
    body = f"i += blockIdx.x * 256; y[i] = to_float(to_{dtype}(x[i]));"
    np.testing.assert_array_equal(launch(body, values, block=256, grid=values.size // 256, device=device), expected)


@pytest.mark.parametrize(
    ("name", "a_type", "b_type"),
    [
        ("f16", "float16", "float16"),
        ("bf16", ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        ("tf32", "float32", "float32"),
        ("s8s8", "int8", "int8"),
        ("s8u8", "int8", "uint8"),
        ("u8s8", "uint8", "int8"),
        ("u8u8", "uint8", "uint8"),
    ],
)
def test_matrix_fragments_have_the_documented_layout(device, name, a_type, b_type):
    if device.chip.capability < 80 and name in ("bf16", "tf32"):
        pytest.skip("it needs sm_80")
    random, depth = np.random.default_rng(0), 32 // np.dtype(a_type).itemsize
    a, b = (random.integers(-128, 128, (rows, depth)).astype(dtype) for rows, dtype in ((16, a_type), (8, b_type)))
    total = "int" if "8" in name else "float"
    body = f"""int g = i / 4, t = i % 4; {total} c[4] = {{1, 1, 1, 1}};
        unsigned fa[4] = {{a[g * 8 + t], a[g * 8 + 64 + t], a[g * 8 + t + 4], a[g * 8 + 64 + t + 4]}};
        unsigned fb[2] = {{b[g * 8 + t], b[g * 8 + t + 4]}};
        mma_{name}(c, fa, fb);
        for (int r = 0; r < 4; ++r) y[(g + r / 2 * 8) * 8 + 2 * t + r % 2] = c[r];"""
    parameters = "const unsigned* a, const unsigned* b, double* y"
    product = launch(body, a, b, like=np.empty((16, 8)), parameters=parameters, block=32, device=device)
    np.testing.assert_array_equal(product, a.astype("float64") @ b.astype("float64").T + 1)
