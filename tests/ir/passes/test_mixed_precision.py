"""`ToMixedPrecision` narrows what is safe, and leaves wide what needs the range."""

import numpy as np
import pytest
import torch
from pass_checks import evaluate, function, operators
from support import check

import relay
from relay import transform
from relay.ir.op import op_name
from relay.ir.traversal import post_order

X = "%x: Tensor[(2, 3), float32]"
HALF = "%0 = cast(%x, dtype=float16); %1 = nn.dense(%0, %0, out_dtype=float16);"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("nn.softmax(nn.dense(%x, %x))", "nn.softmax(cast(%1, dtype=float32))"),
        ("nn.dense(%x, %x) + 1e9f", "cast(%1, dtype=float32) + 1e9f"),
        ("nn.dense(%x, %x) + 1e-12f", "cast(%1, dtype=float32) + 1e-12f"),
        (
            "broadcast_to(nn.dense(%x, %x), shape=[3, 2, 2], dtype=float32)",
            "broadcast_to(%1, shape=[3, 2, 2], dtype=float16)",
        ),
        ("ref(nn.dense(%x, %x))", "ref(cast(%1, dtype=float32))"),
        ("(argmax(nn.dense(%x, %x)), argmax(%x))", "(argmax(%1), argmax(%x))"),
        (
            "if (%c) { sum(%x) } else { max(nn.dense(%x, %x)) }",
            "if (%c) { sum(%x) } else { cast(max(%1), dtype=float32) }",
        ),
    ],
)
def test_mixed_precision_casts_back_where_it_must(before, after):
    result = transform.ToMixedPrecision()(function(f"{X}, %c: bool", before))
    assert relay.structural_equal(result, function(f"{X}, %c: bool", HALF + after)), result


def test_rounding_by_addition_stays_in_float32():
    module = function(X, "nn.dense(%x, %x) + 12582912f - 12582912f")
    assert (evaluate(transform.ToMixedPrecision("bfloat16")(module), np.full((2, 3), 1.5, "float32")) == 7).all()


@pytest.mark.parametrize("form", [transform.InferType(), transform.ToANormalForm(), transform.FuseOps(0)], ids=repr)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("cast(cast(%x, dtype=int32) * 100000, dtype=float32) * 0.001f", 800),
        ("exp(%x + 4f) * 0.001f", np.exp(12) / 1000),
        ("tanh(exp(%x + 4f)) + sigmoid(-exp(%x + 4f))", 1),
        ("cast(cast(%x, dtype=int32), dtype=float32) * (%x * 1e-4f * 1e-5f)", 64e-9),
        ("cast(nn.dense(%x, %x) * 1000f, dtype=int32)", 192000),
        ("qnn.quantize(%x * 1e4f, 1000f, 0, out_dtype=int8)", 80),
        ("qnn.dequantize(cast(%x, dtype=int8), max(%x) * 1e-4f * 1e-5f, 0)", 64e-9),
    ],
)
def test_mixed_precision_leaves_wide_what_needs_the_range(form, body, expected):
    result = transform.ToMixedPrecision()(form(function(X, body)))
    np.testing.assert_allclose(evaluate(result, np.full((2, 3), 8, "float32")), expected, rtol=2e-3)


def test_mixed_precision_narrows_a_saturating_operator_of_a_variable():
    result = transform.ToMixedPrecision()(function(X, "let %y = exp(%x); (tanh(%y), abs(%y))"))
    assert [field.dtype for field in result["main"].ret_type.fields] == ["float16", "float32"]


def test_mixed_precision_takes_no_argument_of_a_call_to_be_small():
    module = check(f"def @shrink({X}) {{ %x * 0.001f }} def @main({X}) {{ @shrink(exp(%x)) }}")
    result = evaluate(transform.ToMixedPrecision()(module), np.full((2, 3), 12, "float32"))
    np.testing.assert_allclose(result, np.exp(12) / 1000, rtol=2e-3)


def test_mixed_precision_keeps_the_signature_of_what_is_called():
    module = check(f"def @square({X}) {{ nn.dense(%x, %x) }} def @main({X}) {{ exp(@square(%x)) }}")
    result = transform.ToMixedPrecision("bfloat16")(module)
    assert result["square"].checked_type == module["square"].checked_type
    assert result["square"].body.args[0].checked_type.dtype == "bfloat16"


def test_mixed_precision_can_keep_the_result_dtype():
    with transform.PassContext(config={"relay.ToMixedPrecision.keep_orig_output_dtype": True}):
        result = transform.ToMixedPrecision()(function(X, "(nn.dense(%x, %x), 1)"))
    assert relay.structural_equal(result, function(X, HALF + "(cast(%1, dtype=float32), 1)"))


def test_mixed_precision_reports_operators_that_it_does_not_know():
    module = function(X, "vendor.op(%x + %x) /* ty=Tensor[(2), float32] */")
    with pytest.warns(UserWarning, match="vendor.op"):
        assert operators(transform.ToMixedPrecision()(module)["main"]) == ["cast", "add", "cast"]
    with pytest.raises(relay.RelayError, match=r"test.relay:1:.*vendor.op"):
        transform.ToMixedPrecision(missing_op_mode=0)(module)
    with pytest.raises(relay.RelayError, match="int8"):
        transform.ToMixedPrecision("int8")(module)


@pytest.mark.parametrize("form", [transform.InferType(), transform.ToANormalForm(), transform.FuseOps(0)], ids=repr)
@pytest.mark.parametrize(
    ("size", "body", "expected"),
    [
        (300, "%0 / sqrt(mean(%0 * %0))", 1),
        (1e-4, "%0 * rsqrt(sum(%0 * %0))", 6**-0.5),
        (300, "log(%0 * %0 + 1f)", np.log(90001)),
        (300, "sqrt(%0 * %0 + %0 * %0)", 300 * 2**0.5),
        (300, "mean((%0 - 1f) * (%0 - 1f))", 299**2),
        (300, "max(%0 * abs(%0))", 9e4),
        (300, "sum(reshape(%0 * %0 * 0.5f, newshape=[-1]))", 27e4),
        (300, "1000f / (%0 * %0)", 1 / 90),
        (300, "nn.avg_pool1d(expand_dims(%0 * %0, axis=0), pool_size=[3])", 9e4),
        (300, "nn.dense(%0 * %0, [[0.1f, 0.1f, 0.1f]])", 27e3),
        (300, "sqrt(nn.dense(power(%0, 2f) + 1f, [[1f, 1f, 1f]]))", 270003**0.5),
        (300, "sqrt(nn.matmul(%0, transpose(%0)))", 27e4**0.5),
        (300, "sqrt(sum(%0 * %0) - nn.dense(%0, %x))", 27e4**0.5),
        (300, "sqrt(if (True) { %0 * %0 } else { %x })", 300),
        (300, "let %square = fn (%y: Tensor[(2, 3), float32]) { %0 * %0 }; sqrt(%square(%x))", 300),
        (40000, "%1 = %0 + %0; %1 / sqrt(mean(%1 * %1))", 1),
        (40000, "nn.l2_normalize(%0 + %0, eps=1e-6)", 6**-0.5),
    ],
)
def test_a_square_does_not_overflow_on_its_way_to_a_reduction_or_a_root(form, size, body, expected):
    same = "%0 = nn.dense(%x, [[1f, 0f, 0f], [0f, 1f, 0f], [0f, 0f, 1f]]);"
    result = transform.ToMixedPrecision()(form(function(X, same + body)))
    assert "float16" in result.astext()
    np.testing.assert_allclose(evaluate(result, np.full((2, 3), size, "float32")), expected, rtol=2e-3)


@pytest.mark.parametrize(
    "body", ["mean(%0 * sigmoid(%0))", "mean(%0 * [2f, 3f] + %0)", "tanh(%0 * %0 * %0)", "nn.dense(%0 * -%0, %0)"]
)
def test_gates_and_scales_are_still_narrowed(body):
    result = transform.ToMixedPrecision()(function(X, f"%0 = nn.dense(%x, %x); {body}"))
    assert dtypes_of(result, "multiply", "nn.dense") == {"float16"}


def dtypes_of(module, *names):
    return {node.checked_type.dtype for node in post_order(module["main"]) if op_name(node) in names}


class T5(torch.nn.Module):
    """The published t5-small, for at most 16 tokens."""

    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def linear(self, name, data):
        return data @ self.weights[f"{name}.weight"].T

    def norm(self, name, data):
        return self.weights[f"{name}.weight"] * (data * torch.rsqrt(data.pow(2).mean(-1, keepdim=True) + 1e-6))

    def attend(self, name, data, memory, bias):
        sources = {"q": data, "k": memory, "v": memory}
        q, k, v = (self.linear(f"{name}.{n}", x).reshape(-1, 8, 64).transpose(0, 1) for n, x in sources.items())
        return self.linear(
            f"{name}.o", ((q @ k.transpose(1, 2) + bias).softmax(-1) @ v).transpose(0, 1).reshape(-1, 512)
        )

    def position_bias(self, side, length):
        ahead = np.arange(length) - np.arange(length)[:, None]
        buckets, distance = np.maximum(-ahead, 0), abs(ahead)
        if side == "encoder":
            buckets = 16 * (ahead > 0) + np.where(distance < 8, distance, 8 + (distance >= 12))
        table = self.weights[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"].numpy()
        return torch.tensor(np.float32(table[buckets].transpose(2, 0, 1) - 1e9 * (ahead > 0) * (side == "decoder")))

    def stack(self, side, tokens, length, memory=None):
        hidden, bias = torch.embedding(self.weights["shared.weight"], tokens), self.position_bias(side, length)
        for block in range(6):
            layers = [f"{side}.block.{block}.layer.{n}" for n in range(2 + (side == "decoder"))]
            data = self.norm(f"{layers[0]}.layer_norm", hidden)
            hidden = hidden + self.attend(f"{layers[0]}.SelfAttention", data, data, bias)
            if side == "decoder":
                data = self.norm(f"{layers[1]}.layer_norm", hidden)
                hidden = hidden + self.attend(f"{layers[1]}.EncDecAttention", data, memory, 0)
            inner = self.linear(f"{layers[-1]}.DenseReluDense.wi", self.norm(f"{layers[-1]}.layer_norm", hidden))
            hidden = hidden + self.linear(f"{layers[-1]}.DenseReluDense.wo", inner.relu())
        return self.norm(f"{side}.final_layer_norm", hidden)

    def forward(self, source, target):
        memory = self.stack("encoder", source, len(ENGLISH))
        return self.linear("shared", self.stack("decoder", target, len(GERMAN), memory) * 512**-0.5)


ENGLISH = [13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 11, 8, 2004, 19, 508, 5, 1]
"""translate English to German: The house is wonderful and the garden is large."""
GERMAN = [644, 4598, 229, 19250, 64, 74, 10469, 229, 9223, 5, 1]
"""Das Haus ist wunderbar und der Garten ist groß. This is what Hugging Face's `generate` gives."""


@pytest.mark.pretrained
@pytest.mark.filterwarnings("ignore")
def test_t5_translates_as_it_does_in_float32(tmp_path):
    """Its residual stream reaches thousands, which random weights do not."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = T5(load_file(hf_hub_download("google-t5/t5-small", "model.safetensors")))
    inputs = torch.tensor(ENGLISH), torch.tensor([0, *GERMAN[:-1]])
    torch.onnx.export(model, inputs, tmp_path / "t5.onnx", dynamo=False)
    mixed = transform.ToMixedPrecision()(relay.frontend.from_onnx(tmp_path / "t5.onnx")[0])
    assert dtypes_of(mixed, "nn.dense", "nn.matmul", "nn.batch_matmul") == {"float16"}
    logits = evaluate(mixed, *(each.numpy() for each in inputs)).numpy()
    assert logits.argmax(-1).tolist() == GERMAN
    np.testing.assert_allclose(logits, model(*inputs), atol=0.1)
