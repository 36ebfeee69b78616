"""What NVRTC makes of the kernels, which it can tell without a GPU."""

import re
from dataclasses import replace

import pytest
from kernel_checks import lower, plan_of
from support import CORPUS, check, needs_corpus

from relay.codegen.plan import Launch
from relay.cuda.chips import get_typical_chip
from relay.cuda.device import Kernel

nvrtc = pytest.importorskip("relay.cuda.nvrtc")


def accesses(text):
    """The widths in bits of all loads and stores of global memory."""
    found = re.findall(r"\b(?:ld|st)\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", text)
    return {int(lanes or 1) * int(bits) for lanes, bits in found}


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("body", ["nn.relu(%x * %x + %b)", "concatenate((%x, -%x), axis=1)"])
def test_elementwise_kernels_move_128_bits_at_a_time(body, dtype):
    (launch,) = plan_of(body, x=((1000, 512), dtype), b=((512,), dtype)).steps
    assert accesses(nvrtc.compile_ptx(launch.kernel, "sm_90")) == {128}


@pytest.mark.parametrize(
    ("dtype", "result", "instruction"),
    [
        ("float16", "float16", "m16n8k16.row.col.f32.f16"),
        ("bfloat16", "bfloat16", "m16n8k16.row.col.f32.bf16"),
        ("int8", "int32", "m16n8k32.row.col.s32.s8"),
        ("float32", "float32", "m16n8k8.row.col.f32.tf32"),
    ],
)
def test_products_use_tensor_cores(dtype, result, instruction):
    matrix = ((4096, 4096), dtype)
    (launch,) = plan_of(f'nn.dense(%x, %w, out_dtype="{result}")', tf32=True, x=matrix, w=matrix).steps
    text = nvrtc.compile_ptx(launch.kernel, "sm_80")
    assert f"mma.sync.aligned.{instruction}" in text and accesses(text) == {128}
    assert nvrtc.compile_kernel(launch.kernel, "sm_80").spilled_bytes == 0


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_two_blocks_of_a_large_product_share_a_multiprocessor(arch):
    matrix = ((4096, 4096), "float16")
    (kernel,) = (step.kernel for step in plan_of("nn.dense(%x, %w)", arch=arch, x=matrix, w=matrix).steps)
    code = nvrtc.compile_kernel(kernel, arch)
    assert get_typical_chip(arch).resident_blocks(kernel.block[0], code.registers, code.shared_bytes) == 2
    assert not code.spilled_bytes and ("cp.async" in nvrtc.compile_ptx(kernel, arch)) == (arch != "sm_75")
    crowded = replace(kernel, source=kernel.source.replace("(256, 2)", "(256, 4)"))
    assert crowded != kernel and not nvrtc.compile_kernel(crowded, arch).spilled_bytes


@pytest.mark.parametrize("before", ["nn.layer_norm(%x, %g, %g)", "nn.max_pool1d(%x, pool_size=[3], padding=[1, 1])"])
def test_a_cast_before_a_large_product_costs_no_copy(before):
    shapes = {"x": (32, 128, 768), "g": (768,), "w": (768, 768)}
    inputs = {name: (shape, "float16") for name, shape in shapes.items()}
    first, _ = plan_of(f"nn.dense({before}, %w)", weights="gw", **inputs).steps
    assert first.writes[0].type.dtype == "float16"


def test_a_norm_widens_what_it_reads_by_itself():
    matrix = ((64, 64), "float16")
    product, _ = plan_of("nn.layer_norm(nn.dense(%x, %x) + %x, %g, %g)", x=matrix, g=((64,), "float16")).steps
    assert product.writes[0].type.dtype == "float16"


def test_weights_are_narrowed_once():
    body = 'nn.dense(%x, cast(%w, dtype="float16"))'
    (launch,) = plan_of(body, weights="w", x=((64, 64), "float16"), w=((64, 64), "float32")).steps
    assert {buffer.type.dtype for buffer in launch.reads} == {"float16"}


@pytest.mark.parametrize("body", ["%x + %x", "nn.softmax(%x)", "transpose(%x)", "nn.dense(%x, %w)"])
def test_tensors_past_32_bits_compile(body):
    (launch,) = plan_of(body, x=((3_000_001, 1024), "float16"), w=((64, 1024), "float16")).steps
    assert "int64(" in launch.kernel.source
    assert nvrtc.compile_kernel(launch.kernel, "sm_90").spilled_bytes == 0


@needs_corpus
@pytest.mark.parametrize(
    ("model", "inputs", "most"),
    [("resnet18", 1, 26), ("minilm", 3, 50), ("bert", 3, 100), ("small_convnet_fp16", 1, 22), ("small_qnn", 1, 10)],
)
def test_models_take_few_launches(model, inputs, most):
    function = check((CORPUS / "models" / f"{model}.relay").read_text(encoding="utf-8-sig"))["main"]
    plan = lower(function, weights=frozenset(range(inputs, len(function.params))))
    assert all(isinstance(step, Launch) for step in plan.setup + plan.steps)
    assert len(plan.steps) <= most


def test_spills_are_reported():
    body = """__shared__ volatile float s[32]; float v[100];
              _Pragma("unroll") for (int i = 0; i < 100; ++i) v[i] = y[i];
              s[threadIdx.x] = 1; __syncthreads();
              _Pragma("unroll") for (int i = 0; i < 100; ++i) y[i] = v[99 - i] + s[0];"""
    source = f'extern "C" __global__ void __launch_bounds__(1024) k(volatile float* y) {{ {body} }}'
    compiled = nvrtc.compile_kernel(Kernel("k", source, (1, 1, 1), (32, 1, 1)), "sm_90")
    assert 0 < compiled.registers <= 64 and compiled.spilled_bytes > 0 and compiled.shared_bytes >= 128
