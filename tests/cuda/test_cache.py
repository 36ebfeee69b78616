"""The cache of compiled code."""

import os
import shutil
import subprocess
import sys
import time

import pytest
from support import assert_close, run

from relay.codegen.cache import build_cached
from relay.cuda import nvrtc
from relay.cuda.device import Kernel
from relay.ir.errors import RelayError

KERNEL = Kernel("k", 'extern "C" __global__ void k(float* y) { y[0] = 1; }', (1, 1, 1), (1, 1, 1))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_killed_build_leaves_no_entry(empty_cache):
    dying = "lambda folder: ((folder / 'code').write_text('half'), os._exit(9))"
    script = f"import os; from relay.codegen.cache import build_cached; build_cached('test', ['key'], {dying})"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    entry = build_cached("test", ["key"], lambda folder: (folder / "code").write_text("whole"))
    assert (entry / "code").read_text() == "whole"


def test_two_builds_of_one_entry_may_overlap(empty_cache):
    def overtaken(folder):
        (folder / "code").write_text("second")
        build_cached("test", ["key"], lambda other: (other / "code").write_text("first"))

    entry = build_cached("test", ["key"], overtaken)
    assert (build_cached("test", ["key"], pytest.fail) / "code").read_text() == "second"
    assert list(entry.parent.iterdir()) == [entry]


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


def test_a_file_in_an_entrys_place_is_replaced(empty_cache):
    entry = fill("key")
    shutil.rmtree(entry)
    entry.touch()
    assert fill("key") == entry and (entry / "code").exists()


def test_the_simulators_damaged_libraries_are_built_again(empty_cache):
    """The second process is the one that has loaded nothing yet."""
    program = "fn (%x: float32) { -%x }"
    script = f"import relay; print(relay.create_executor(target='cuda-sim').evaluate(relay.parse_expr({program!r}))(2))"
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "-2.0\n"
        libraries = list(empty_cache.glob("simulator/*/*.so"))
        assert len(libraries) == 2
        for library in libraries:
            DAMAGES["truncated"](library)


def test_the_parsers_damaged_tables_are_built_again(tmp_path):
    """Lark itself would load these tables, and take `iF` for the keyword."""

    def parse(home):
        command = [sys.executable, "-c", "import relay; relay.parse('if (True) { 1 } else { 2 }')"]
        subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(home)}, check=True)

    parse(tmp_path)
    (tables,) = tmp_path.glob("relay-ir/grammar/*/tables")
    assert b"\x02if" in tables.read_bytes()
    tables.write_bytes(tables.read_bytes().replace(b"\x02if", b"\x02iF"))
    parse(tmp_path)
    assert b"\x02iF" not in tables.read_bytes()
    parse(tables)  # No folder can be made there.


def test_the_cache_may_be_deleted_under_a_running_program(empty_cache):
    for operator, expected in (("negative", -4), ("sqrt", 2)):
        assert_close(run(f"def @main(%x: float32) {{ {operator}(%x) }}", 4, target="cuda-sim"), expected)
        shutil.rmtree(empty_cache / "simulator")


def fill(key, age=0):
    entry = build_cached("test", [key], lambda folder: (folder / "code").write_bytes(bytes(300_000)))
    os.utime(entry, (time.time() - age,) * 2)
    return entry


def test_the_least_recently_used_entries_go(empty_cache, monkeypatch):
    entries = {key: fill(key, age=9000 - 100 * number) for number, key in enumerate("abcde")}
    abandoned, slow, foreign = (empty_cache / "test" / name for name in ("partial-old", "partial-slow", "notes"))
    for folder, age in ((abandoned, 10_000), (slow, 600), (foreign, 10_000)):
        folder.mkdir()
        os.utime(folder, (time.time() - age,) * 2)
    build_cached("test", ["a"], pytest.fail)
    monkeypatch.setenv("RELAY_CACHE_MB", "1")
    assert {fill("f"), entries["a"], entries["e"], slow, foreign} == set(foreign.parent.iterdir())


def test_entries_in_use_stay_whatever_the_bound(empty_cache, monkeypatch):
    idle, busy = fill("idle", age=600), fill("busy")
    monkeypatch.setenv("RELAY_CACHE_MB", "0")
    assert {fill("new"), busy} == set(idle.parent.iterdir())
    monkeypatch.setenv("RELAY_CACHE_MB", "1G")
    with pytest.raises(RelayError, match="RELAY_CACHE_MB must be a whole number of megabytes, not '1G'"):
        fill("another")


@pytest.mark.parametrize("mask", [0o022, 0o002, 0o077])
def test_entries_follow_the_umask(empty_cache, mask):
    previous = os.umask(mask)
    try:
        entry = fill("key")
    finally:
        os.umask(previous)
    assert entry.stat().st_mode & 0o777 == 0o777 & ~mask
    assert {file.stat().st_mode & 0o777 for file in entry.iterdir()} == {0o666 & ~mask}


def test_a_cache_that_cannot_be_written_is_named(empty_cache):
    (empty_cache / "test").touch()
    with pytest.raises(RelayError, match="RELAY_CACHE_DIR"):
        build_cached("test", ["key"], print)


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
