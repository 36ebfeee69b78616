"""The memory plan, and the cache of compiled code."""

import subprocess
import sys
from itertools import combinations, pairwise

import numpy as np
import pytest

from relay.cuda import nvrtc
from relay.cuda.arena import plan_arena
from relay.cuda.cache import cached
from relay.cuda.plan import Buffer, Kernel, Launch, Plan
from relay.ir.errors import RelayError
from relay.ir.types import TensorType

KERNEL = Kernel("k", 'extern "C" __global__ void k(float* y) { y[0] = 1; }', (1, 1, 1), (1, 1, 1))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_chain_needs_room_for_two_buffers():
    buffers = [Buffer(TensorType((1000,))) for _ in range(50)]
    steps = [Launch(KERNEL, (read,), (written,), ()) for read, written in pairwise(buffers)]
    assert plan_arena(Plan(buffers[:1], buffers[-1:], steps)).nbytes == 2 * 4096


@pytest.mark.parametrize("seed", range(10))
def test_no_buffer_is_overwritten_while_it_is_needed(seed):
    random = np.random.default_rng(seed)
    buffers = [Buffer(TensorType((size,))) for size in random.integers(1, 500, 40)]
    constant = Buffer(TensorType((9,)), np.zeros(9, "float32"))

    def steps(written, readable):
        for buffer in written:
            yield Launch(KERNEL, tuple(readable[i] for i in random.integers(len(readable), size=2)), (buffer,), ())
            readable.append(buffer)

    setup = list(steps(buffers[:10], [constant]))
    plan = Plan(buffers[10:13], buffers[-2:], list(steps(buffers[13:], [constant, *buffers[5:13]])), setup)
    offsets, nbytes = plan_arena(plan)
    memory = np.full(nbytes, None)

    def place(buffer):
        return memory[offsets[buffer] :][: buffer.type.nbytes]

    place(constant)[:] = constant
    run = [Launch(KERNEL, (), tuple(plan.inputs), ()), *plan.steps, Launch(KERNEL, tuple(plan.outputs), (), ())]
    for step in [*setup, *run, *run]:
        for buffer in step.writes:
            place(buffer)[:] = buffer
        assert all(place(buffer).tolist() == [buffer] * buffer.type.nbytes for buffer in (*step.reads, *step.writes))
    assert all((a - b) % 256 == 0 for a, b in combinations(offsets.values(), 2))


def test_a_killed_build_leaves_no_entry(empty_cache):
    dying = "lambda folder: ((folder / 'code').write_text('half'), os._exit(9))"
    script = f"import os; from relay.cuda.cache import cached; cached('test', ['key'], {dying})"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    entry = cached("test", ["key"], lambda folder: (folder / "code").write_text("whole"))
    assert (entry / "code").read_text() == "whole"


def test_two_builds_of_one_entry_may_overlap(empty_cache):
    def overtaken(folder):
        (folder / "code").write_text("second")
        cached("test", ["key"], lambda other: (other / "code").write_text("first"))

    entry = cached("test", ["key"], overtaken)
    assert (entry / "code").read_text() == "first"
    assert list(entry.parent.iterdir()) == [entry]


def test_a_cache_that_cannot_be_written_is_named(empty_cache):
    (empty_cache / "test").touch()
    with pytest.raises(RelayError, match="RELAY_CACHE_DIR"):
        cached("test", ["key"], print)


def test_cubins_are_kept_for_each_architecture(empty_cache, monkeypatch):
    older, newer = (nvrtc.compile_kernel(KERNEL, arch) for arch in ("sm_80", "sm_90"))
    assert older.cubin.startswith(b"\x7fELF") and older.cubin != newer.cubin
    monkeypatch.delattr(nvrtc, "_translate")
    assert nvrtc.compile_kernel(KERNEL, "sm_80") == older


def test_spills_are_reported():
    body = """__shared__ volatile float s[32]; float v[100];
              _Pragma("unroll") for (int i = 0; i < 100; ++i) v[i] = y[i];
              s[threadIdx.x] = 1; __syncthreads();
              _Pragma("unroll") for (int i = 0; i < 100; ++i) y[i] = v[99 - i] + s[0];"""
    source = f'extern "C" __global__ void __launch_bounds__(1024) k(volatile float* y) {{ {body} }}'
    compiled = nvrtc.compile_kernel(Kernel("k", source, (1, 1, 1), (32, 1, 1)), "sm_90")
    assert 0 < compiled.registers <= 64 and compiled.spilled_bytes > 0 and compiled.shared_bytes >= 128
