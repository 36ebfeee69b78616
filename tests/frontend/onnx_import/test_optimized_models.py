"""Whole models, as ONNX Runtime's optimizer, quantizers and model builder write them."""

import numpy as np
import pytest
import torch
from onnx_checks import expected, floats, model_of, onnx, onnxruntime, results
from support import assert_close
from torch import nn

import relay
from relay.c.native.compiler import HostCompiler

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(0)

GROUPED = """(int64[b, s] ids, int64[b, t] mask, float[b, 1, p, 16] keys, float[b, 1, p, 16] values)
    => (float[b, s, 32] y, float[b, 1, t, 16] all_keys, float[b, 1, t, 16] all_values) {
    counts = ReduceSum (mask, axes)  lasts = Sub (counts, one)  ends = Cast <to = 6> (lasts)
    shape = Shape (mask)  length = Gather (shape, one)  longest = Cast <to = 6> (length)
    x = Gather (table, ids)
    normal = SimplifiedLayerNormalization (x, gain)
    packed = com.microsoft.MatMulNBits <K = 32, N = 64, block_size = 16> (normal, nibbles, scales)
    mixed, all_keys, all_values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
        (packed, , , keys, values, ends, longest, cos, sin)
    y = com.microsoft.SkipSimplifiedLayerNormalization (mixed, x, gain)
}"""
PLAIN = """(int64[b, s] ids, int64[b, t] mask, float[2, b, 2, p, 16] past)
    => (float[b, s, 32] y, float[2, b, 2, t, 16] present) {
    x = Gather (table, ids)  narrow = Cast <to = 6> (mask)
    mixed, present = com.microsoft.Attention <num_heads = 2, unidirectional = 1> (x, weights, bias, narrow, past)
    y = com.microsoft.SkipLayerNormalization (mixed, x, gain)
}"""


@pytest.mark.parametrize("target", ["cpu", "native", pytest.param("cuda-sim", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("text", "caches"), [(GROUPED, [(2, 1, 0, 16)] * 2), (PLAIN, [(2, 2, 2, 0, 16)])], ids="GA")
def test_a_decoder_compiles_nothing_after_three_tokens(text, caches, target, monkeypatch, caplog):
    stored = {"table": floats(9, 32), "gain": floats(32), "weights": floats(32, 96) / 6, "bias": floats(96)}
    stored |= {
        "nibbles": rng.integers(0, 256, (64, 2, 8), np.uint8),
        "scales": floats(64, 2) / 30,
        "axes": [1],
        "one": 1,
    }
    model = model_of(text, cos=np.cos(floats(80, 8)), sin=np.sin(floats(80, 8)), **stored)
    model.opset_import.add(domain="com.microsoft", version=1)
    loads, load = [], HostCompiler.load_kernels
    monkeypatch.setattr(HostCompiler, "load_kernels", lambda *args: loads.append(length) or load(*args))
    run = relay.create_executor(mod=relay.frontend.from_onnx(model)[0], target=target).evaluate()
    caches, ids = [np.zeros(shape, np.float32) for shape in caches], rng.integers(9, size=(2, 3))
    for length in range(3, 70 if target == "native" else 8):
        inputs = ids, np.ones((2, length), np.int64), *caches
        assert_close(found := run(*inputs), expected(model, *inputs))
        caches, ids = found[1:], ids[:, :1]
    assert not caplog.records and (target != "native" or 3 <= max(loads) <= 5)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.main = nn.Sequential(nn.Conv2d(width, width, 3, 1, 1), nn.ReLU(), nn.Conv2d(width, width, 3, 1, 1))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1), nn.Sigmoid())

    def forward(self, x):
        y = self.main(x)
        return torch.cat([torch.relu(x + y * self.gate(y)), nn.functional.leaky_relu(x)], 1)


def optimize(source, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)


def quantize(source, path, **options):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": floats(4, 3, 24, 24)}])

        def get_next(self):
            return next(self.batches, None)

    options = {key: getattr(quantization.QuantType, each) if "type" in key else each for key, each in options.items()}
    form = quantization.QuantFormat.QDQ if "extra_options" in options else quantization.QuantFormat.QOperator
    quantization.quantize_static(source, path, Reader(), form, **options)


def assert_near(path, operators, runs, tolerance, caplog):
    model = onnx.load(path)
    assert set(operators.split()) <= {node.op_type for node in model.graph.node if node.domain}
    module, _ = relay.frontend.from_onnx(path)
    for target, count in ("cpu", None), ("native", None), ("cuda-sim", 1):
        caplog.clear()
        for inputs in runs[:count]:
            found, wanted = results(module, *inputs, target=target)[0], expected(model, *inputs)[0]
            assert np.linalg.norm(found - wanted) <= tolerance * np.linalg.norm(wanted)
        # For CUDA, the host widens 4-bit weights.
        assert [each for each in caplog.messages if "_Q4: cast has no CUDA kernel" not in each] == []


SIXTEEN_BITS = {"activation_type": "QUInt16", "weight_type": "QInt16", "extra_options": {"UseQDQContribOps": True}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "options", "operators", "tolerance"),
    [
        (optimize, {}, "FusedConv FusedGemm", 1e-5),
        (quantize, {"activation_type": "QUInt8", "per_channel": True}, "QLinearAdd QLinearAveragePool QGemm", 2e-2),
        (quantize, SIXTEEN_BITS, "QuantizeLinear DequantizeLinear", 2e-4),
    ],
)
def test_a_residual_network(tool, options, operators, tolerance, tmp_path, caplog):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3, 2), nn.ReLU(), Block(8), nn.AvgPool2d(2), Block(16), nn.AdaptiveAvgPool2d(1)
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 10)).eval()
    source, path, axes = tmp_path / "net.onnx", tmp_path / "made.onnx", {"x": [0, 2, 3]}
    example = (torch.rand(1, 3, 24, 24),)
    torch.onnx.export(net, example, source, dynamo=False, opset_version=17, input_names=["x"], dynamic_axes=axes)
    tool(source, path, **options)
    assert_near(path, operators, [[floats(2, 3, 24, 24)], [floats(3, 3, 20, 28)]], tolerance, caplog)


@pytest.mark.pretrained
def test_minilm_fused_and_with_4_bit_weights(tmp_path, caplog):
    from huggingface_hub import hf_hub_download
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.optimizer import optimize_model

    fused = optimize_model(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "bert", 12, 384)
    quantizer = MatMulNBitsQuantizer(fused.model, block_size=32)
    quantizer.process()
    onnx.save(model := quantizer.model.model, path := tmp_path / "made.onnx")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    ids, mask = rng.integers(1000, 20_000, (2, 9), dtype), np.tri(2, 9, 7, dtype)
    runs = [[ids[:1, :4], mask[:1, :4], 0 * mask[:1, :4]], [ids, mask, 0 * mask]]
    assert_near(
        path, "EmbedLayerNormalization Attention SkipLayerNormalization BiasGelu MatMulNBits", runs, 1e-5, caplog
    )
