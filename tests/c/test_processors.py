"""The tests of kernels in tests/codegen, again for each processor and compiler that has code of its own."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

from relay.c.boards import BOARDS
from relay.c.native.compiler import read_features

pytestmark = pytest.mark.slow

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


def run_kernel_tests(target, *tools, **variables):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT / "tests" / "helpers")])
    variables = os.environ | variables | {"RELAY_TEST_TARGET": target, "PYTHONPATH": path}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-p",
        "emulated_library",
        "tests/codegen",
    ]
    finished = subprocess.run(command, env=variables, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout[-20_000:] + finished.stderr[-5000:]


@pytest.mark.parametrize("core", BOARDS)
def test_a_core(core):
    run_kernel_tests(core, f"{BOARDS[core].prefix}gcc", BOARDS[core].emulator.split()[0])


def test_portable_c_has_no_warning_and_no_undefined_behaviour():
    run_kernel_tests("c", "gcc", CC=f"gcc -Wall -Wextra -Werror -pedantic {SANITIZERS}")


@pytest.mark.parametrize(
    ("compiler", "feature"),
    [
        ("clang", ""),
        ("gcc -march=x86-64", "sse2"),
        ("gcc -march=haswell", "avx2"),
        ("clang -march=haswell -mavxvnni", "avx_vnni"),
        ("gcc -march=skylake-avx512", "avx512bw"),
    ],
)
def test_a_host(compiler, feature):
    if feature and feature not in read_features():
        pytest.skip(f"this processor lacks {feature}")
    run_kernel_tests("native", compiler.split()[0], CC=compiler)


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_native_kernels_under_the_sanitizers():
    runtimes = (
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True)
        for name in ("libasan.so", "libstdc++.so")
    )
    preloaded = " ".join(map(str.strip, runtimes))
    run_kernel_tests("native", CC=f"gcc {SANITIZERS}", LD_PRELOAD=preloaded, ASAN_OPTIONS="detect_leaks=0")


@pytest.mark.parametrize("architecture", ["armv8-a", "armv8.2-a+dotprod"])
def test_aarch64(architecture):
    run_kernel_tests(
        "aarch64", "aarch64-linux-gnu-gcc", "qemu-aarch64", CC=f"aarch64-linux-gnu-gcc -march={architecture}"
    )
