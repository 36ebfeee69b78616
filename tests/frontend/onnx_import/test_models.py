"""ONNX's own operator tests, PyTorch's exports, and published models."""

import re
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from onnx_checks import assert_agrees, onnx, operators
from support import CORPUS, needs_corpus

import relay

FAILING = r"dequantizepacked_|negative_pad_axes|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
"""The tests that the manual lists."""
NEEDS_SIZES = r"causal_conv|det_|dft|stft|gathernd|scatternd|unique|resize|upsample"
"""Those with a size that Relay must know, or with scales as an input."""


def checked(*arguments):
    command = [sys.executable, CORPUS.parent / "interchange" / "check.py", *arguments]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert re.search(r"\d+/\d+$", finished.stdout), finished.stderr
    return finished.stdout.splitlines()[:-1]


@needs_corpus
@pytest.mark.slow
def test_the_operator_tests():
    assert [line for line in checked("onnx_node") if not re.search(FAILING, line)] == []


@needs_corpus
@pytest.mark.pretrained
def test_published_models():
    assert checked("onnx_models") == []


@pytest.mark.slow
def test_the_operator_tests_with_every_size_unknown():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    compared = 0
    for case in cases:
        model, (inputs, outputs) = case.model, case.data_sets[0]
        is_plain = all(isinstance(x, np.ndarray) and x.dtype in ("float32", "int64", "bool") for x in inputs + outputs)
        is_random = re.search("bernoulli|training_dropout", case.name)
        if not is_plain or is_random or model.graph.node[0].domain or re.search(f"{FAILING}|{NEEDS_SIZES}", case.name):
            continue
        feed = {}
        for info, x in zip(list(model.graph.input), inputs):
            if x.dtype == "int64" and x.ndim <= 1:
                model.graph.initializer.append(onnx.numpy_helper.from_array(x, info.name))
                model.graph.input.remove(info)
            else:
                feed[info.name] = x
                for size in info.type.tensor_type.shape.dim:
                    size.Clear()
        found = relay.create_executor(mod=relay.frontend.from_onnx(model)[0]).evaluate()(**feed)
        for actual, wanted in zip(found if isinstance(found, tuple) else [found], outputs, strict=True):
            np.testing.assert_allclose(actual.numpy(), wanted, 1e-3, 1e-5, err_msg=case.name, strict=True)
        compared += 1
    assert compared > 800


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = torch.nn.Embedding(50, 8), torch.nn.LayerNorm(8)
        self.recur = torch.nn.LSTM(8, 4, bidirectional=True, batch_first=True)

    def forward(self, tokens):
        hidden = self.norm(self.recur(self.embed(tokens))[0])
        heads = hidden.view(*tokens.shape, 2, -1).transpose(1, 2)
        mixed = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return torch.nn.functional.gelu(mixed.transpose(1, 2).flatten(2) + hidden).log_softmax(-1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [14, 20])
def test_a_traced_export(opset, tmp_path):
    torch.manual_seed(0)
    axes, path = {"input_names": ["tokens"], "dynamic_axes": {"tokens": [0, 1]}}, tmp_path / "tagger.onnx"
    torch.onnx.export(Tagger().eval(), (torch.ones(1, 3).long(),), path, dynamo=False, opset_version=opset, **axes)
    runs = [[np.random.default_rng(0).integers(50, size=shape)] for shape in ((2, 7), (1, 1))]
    assert_agrees(onnx.load(path), *runs)
    fixed = assert_agrees(onnx.load(path), runs[0], shape={"tokens": (2, 7)})
    assert not any(name.startswith("dyn.") for name in operators(fixed))


@pytest.mark.pretrained
def test_minilm_with_fixed_shapes_runs_on_cuda_alone(command):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shapes = [f"--shape={name}=1,16" for name in ("input_ids", "attention_mask", "token_type_ids")]
    status, out, err = command("compare", path, *shapes, "--fill", "random", "--target", "cuda-sim")
    assert (status, err) == (0, "") and "agrees" in out
    status, out, err = command("lower", path, *shapes)
    assert (status, err) == (0, "") and " 0 host fallbacks" in out
