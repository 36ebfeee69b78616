"""The inline assembly of intrinsics.cuh, which the simulator replaces, as NVRTC compiles it."""

import re
import shutil
from functools import cache
from itertools import product

import numpy as np
import pytest
from kernel_checks import execute, plan_of, random
from ptx import PtxDevice
from support import ROOT, assert_close

from relay.cuda import nvrtc
from relay.ir import dtypes

ARCHS = ("sm_75", "sm_80")
PRODUCTS = [
    *product(ARCHS, ("int8", "uint8"), ("int8", "uint8")),
    *((arch, "float16", "float16") for arch in ARCHS),
    *(("sm_80", dtype, dtype) for dtype in ("bfloat16", "float32")),
]


def interpreted(arch, body, *, tf32=False, **inputs):
    """The result, and the opcodes that made it."""
    device = PtxDevice(arch)
    (array,) = execute(plan_of(body, arch=arch, tf32=tf32, **inputs), device, [*inputs.values()], ())
    return array, device.executed


def check_product(arch, lhs, rhs):
    """Small whole numbers are exact in every type, and so are their sums. The loop has more stages than slots."""
    rng, total = np.random.default_rng(0), "int32" if "int" in lhs else "float32"
    a, b = (rng.integers(-128, 128, (rows, 2096)).astype(dtypes.to_numpy(t)) for rows, t in ((19, lhs), (12, rhs)))
    body = f'nn.dense(%a, %b, out_dtype="{total}")'
    result, executed = interpreted(arch, body, tf32=True, a=a, b=b)
    np.testing.assert_array_equal(result, a.astype(np.float64) @ b.astype(np.float64).T)
    return executed


def check_rounding(arch, wide, narrow):
    """At each value of the narrow type, halfway to the next, and just either side of that."""
    with np.errstate(all="ignore"):
        exact = np.arange(1 << 16, dtype="uint16").view(dtypes.to_numpy(narrow)).astype(wide)
        ties = exact / 2 + np.roll(exact, 1) / 2
        x = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, 0)])
        expected = x.astype(dtypes.to_numpy(narrow)).astype("float32")
    body = f'cast(cast(%x, dtype="{narrow}"), dtype="float32")'
    result, executed = interpreted(arch, body, x=x)
    np.testing.assert_array_equal(result, expected)
    return executed


CASES = [
    *((check_product, *case) for case in PRODUCTS),
    *((check_rounding, arch, "float32", "bfloat16") for arch in ARCHS),
    *((check_rounding, "sm_75", wide, "float16") for wide in ("float32", "float64")),
]


@cache
def opcodes_of(check, *arguments):
    return check(*arguments)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case[1:]))
def test_results_are_exact(case):
    assert opcodes_of(*case)


def test_those_cases_run_every_instruction_that_is_written_by_hand():
    sources = [path for path in (ROOT / "cuda").rglob("*") if path.suffix in (".py", ".cuh")]
    (header,) = [text for path in sources if re.search(r"\basm\b", text := path.read_text())]
    opcodes = {opcode for opcode in re.findall(r'asm(?: volatile)?\("([\w.]+)', header) if not opcode.endswith(".")}
    opcodes |= {f"mma.sync.aligned.{variant}" for variant in re.findall(r'"(m\d+n\d+k\d+[\w.]+)"', header)}
    assert len(opcodes) >= 21 and not opcodes.difference(*(opcodes_of(*case) for case in CASES))


@pytest.mark.parametrize(
    ("arch", "right", "wrong"),
    [
        ("sm_80", '"r"(a[1]), "r"(a[2])', '"r"(a[2]), "r"(a[1])'),
        ("sm_75", '"r"(a[2 * k]), "r"(a[2 * k + 1])', '"r"(a[2 * k + 1]), "r"(a[2 * k])'),
        ("sm_80", '"n"(Pending)', '"n"(Pending + 1)'),
    ],
)
def test_a_mistake_in_the_assembly_is_caught(arch, right, wrong, tmp_path, monkeypatch):
    header = shutil.copytree(nvrtc.INCLUDE, tmp_path / "include") / "intrinsics.cuh"
    header.write_text(header.read_text().replace(right, wrong))
    monkeypatch.setattr(nvrtc, "INCLUDE", header.parent)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        check_product(arch, "float16", "float16")


@pytest.mark.parametrize("arch", ARCHS)
def test_attention(arch):
    q, k, v = (random(2, rows, 24, dtype="float16", seed=seed) for seed, rows in enumerate((20, 150, 150)))
    body = "nn.batch_matmul(nn.softmax(nn.batch_matmul(%q, %k, transpose_b=True)), %v, transpose_b=False)"
    result, _ = interpreted(arch, body, q=q, k=k, v=v)
    weights = np.exp(q.astype(np.float64) @ k.mT)
    assert_close(result, weights / weights.sum(-1, keepdims=True) @ v)
