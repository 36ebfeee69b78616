"""Cubins and the simulator's libraries in the cache."""

import os
import shutil

import pytest
from support import assert_close, run, run_python

from relay.cuda import nvrtc
from relay.cuda.device import Kernel

KERNEL = Kernel("k", 'extern "C" __global__ void k(float* y) { y[0] = 1; }', (1, 1, 1), (1, 1, 1))


DAMAGES = {
    "truncated": lambda file: os.truncate(file, file.stat().st_size // 2),
    "emptied": lambda file: os.truncate(file, 0),
    "missing": lambda file: file.unlink(),
    "flipped": lambda file: file.write_bytes(bytes(b ^ (i % 97 == 20) for i, b in enumerate(file.read_bytes()))),
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_cubin_is_built_again(empty_cache, damage):
    whole = nvrtc.compile_kernel(KERNEL, "sm_80")
    (entry,) = empty_cache.glob("cubins/*")
    files = list(entry.iterdir())
    for damaged in (*([file] for file in files), files):
        for file in damaged:
            damage(file)
        again = nvrtc.compile_kernel(KERNEL, "sm_80")
        assert (again.cubin, again.registers) == (whole.cubin, whole.registers)
    assert len(files) == 3


def test_the_simulators_damaged_libraries_are_built_again(empty_cache):
    """The second process is the one that has loaded nothing yet."""
    program = "fn (%x: float32) { -%x }"
    script = f"import relay; print(relay.create_executor(target='cuda-sim').evaluate(relay.parse_expr({program!r}))(2))"
    for _ in range(2):
        assert run_python("-c", script).stdout == "-2.0\n"
        libraries = list(empty_cache.glob("simulator/*/*.so"))
        assert len(libraries) == 2
        for library in libraries:
            DAMAGES["truncated"](library)


def test_the_cache_may_be_deleted_under_a_running_program(empty_cache):
    for operator, expected in (("negative", -4), ("sqrt", 2)):
        assert_close(run(f"def @main(%x: float32) {{ {operator}(%x) }}", 4, target="cuda-sim"), expected)
        shutil.rmtree(empty_cache / "simulator")


def test_cubins_are_kept_for_each_architecture(empty_cache, monkeypatch):
    older, newer = (nvrtc.compile_kernel(KERNEL, arch) for arch in ("sm_80", "sm_90"))
    assert older.cubin.startswith(b"\x7fELF") and older.cubin != newer.cubin
    monkeypatch.delattr(nvrtc, "_translate")
    assert nvrtc.compile_kernel(KERNEL, "sm_80") == older
