"""Exporting a seeded random program, and importing it again, keeps its results."""

import random

import numpy as np
import pytest
from export_checks import assert_same, drawn, exported
from onnx_checks import model_of, onnxruntime

import relay
from relay.interp.values import flatten
from relay.ir.state import find_state

IMAGES = "Tensor[(?, 4, 6, 6), float32]"
QUANTIZED = 'qnn.quantize(%x, 0.125f, 3, out_dtype="int8")'
# Each makes images from the images $a and $b. What rounds is given only %x, in which no runtime differs.
FORMS = [
    *(f"{name}($a)" for name in ("tanh", "sigmoid", "erf", "nn.relu", "abs", "sin", "nn.softmax")),
    *(f"{name}($a, $b)" for name in ("add", "subtract", "maximum")),
    "$a * tanh($b) / 3f",
    "where(%x > 0f, $a, $b)",
    "round(%x * 4f) * 0.1f + nn.leaky_relu($a, alpha=0.1)",
    "clip($a, a_min=-0.5, a_max=1f)",
    "nn.bias_add(nn.conv2d($a, %k, padding=[1, 1]), %v)",
    "nn.conv2d_transpose($a, %k, padding=[1, 1])",
    "nn.batch_norm($a, %v, -%v, %v, abs(%v) + 1f).0",
    "nn.layer_norm($a + %x, %v, %v, axis=1)",
    "nn.max_pool2d($a, pool_size=[3, 3], padding=[1, 1])",
    "nn.upsampling(nn.avg_pool2d($a, pool_size=[2, 2], strides=[2, 2]), scale_h=2f, scale_w=2f)",
    'image.resize2d(strided_slice($a, begin=[1], end=[5], strides=[1], axes=[2]), size=[6, 6], method="linear")',
    'nn.pad($a, 0, pad_width=[[0, 0], [0, 0], [0, 0], [2, -2]], pad_mode="edge")',
    "concatenate((split($a, indices_or_sections=2, axis=1).1, split($b, indices_or_sections=2, axis=1).0), axis=1)",
    "nn.depth_to_space(reverse(nn.space_to_depth($a, block_size=2), axis=1), block_size=2)",
    "transpose($a, axes=[0, 1, 3, 2])",
    "reshape_like(nn.batch_matmul(reshape($a, newshape=[-3, 6, 6]), reshape(tanh($b), newshape=[-3, 6, 6])), $a)",
    "$a - mean($b, axis=[0, 2], keepdims=True)",
    "cumsum($a, axis=2) * 0.5f",
    "sort($a, axis=3)",
    'take($a, cast(argsort(%v), dtype="int64"), axis=1)',
    f'$a + qnn.dequantize(qnn.add({QUANTIZED}, {QUANTIZED}, 0.1f, 3, 0.3f, 0, 0.7f, 1), 0.1f, 1, out_dtype="float32")',
    "if (max(%x) > 3f) { tanh($a) } else { $a + $b }",
    "@halved(%n, $a, $b)",
    f"(fn (%p: ({IMAGES}, {IMAGES})) {{ %p.1 - %p.0 * 0.5f }})(($a, $b))",
]
HEAD = f"""def @halved(%n: int32, %a: {IMAGES}, %b: {IMAGES}) -> {IMAGES} {{
  if (%n <= 0) {{ %a }} else {{ @halved(%n - 1, (%a + %b) * 0.5f, %a) }}
}}
def @main(%x: {IMAGES}, %k: Tensor[(4, 4, 3, 3), float32], %n: int32, %v: Tensor[(4), float32]) {{"""


@pytest.mark.parametrize("seed", range(len(FORMS)))
def test_results_survive(seed):
    rng, names, lines = random.Random(seed), ["%x"], []
    for number, form in enumerate(rng.sample([FORMS[seed], *rng.sample(FORMS, 6)], 7)):
        lines.append(f"let %v{number}: {IMAGES} = {form.replace('$a', names[-1]).replace('$b', rng.choice(names))};")
        names.append(f"%v{number}")
    text, batches = "\n".join([HEAD, *lines, f"({names[-1]}, {rng.choice(names)}) }}"]), (1, 3)
    if seed % 3 == 0:
        text, batches = text.replace("?", "2"), (2,)
    params = {"k": drawn(4, 4, 3, 3, seed=seed) / 6, "v": drawn(4, seed=seed)}
    runs = [(drawn(batch, 4, 6, 6, seed=seed), np.int32(rng.randrange(4))) for batch in batches]

    original = relay.create_executor(mod=relay.parse(text), params=params).evaluate()
    imported, _ = relay.frontend.from_onnx(exported(text, *runs, params=params))
    for inputs in runs:
        assert_same(flatten(relay.create_executor(mod=imported).evaluate()(*inputs)), original(*inputs))
    exported(imported, *runs)


def test_state_is_an_input_with_a_default_and_comes_back_as_state():
    module = relay.parse("""def @main(%x: float32, %total: float32, state=[["total", 3]]) { (-%x, %x + %total) }""")
    model = relay.to_onnx(module)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    one = np.ones((), "float32")
    assert [session.run(None, feed)[1] for feed in ({"x": one}, {"x": one, "total": one})] == [4, 2]
    for params, first in (({}, 3), ({"total": 7}, 7)):
        again, _ = relay.frontend.from_onnx(relay.to_onnx(module, params))
        assert {param.name_hint: each.item() for param, each in find_state(again["main"]).items()} == {"total": first}


def test_names_of_dimensions_and_metadata_survive_text():
    original = model_of("(float[batch, 4, ?] x, float[width] w) => (float[batch, 4, width] y) { y = Mul (x, w) }")
    original.producer_name, original.model_version, original.doc_string = "tool", 3, 'says "größe"\n'
    original.metadata_props.add(key="labels", value="{0: 'cat'}")
    model = relay.to_onnx(relay.parse(relay.frontend.from_onnx(original)[0].astext()))
    for field in ("producer_name", "model_version", "doc_string", "metadata_props"):
        assert getattr(model, field) == getattr(original, field)
    assert list(model.graph.input) == list(original.graph.input)
    assert model.graph.output[0].type == original.graph.output[0].type
    fixed = relay.to_onnx(relay.frontend.from_onnx(original, {"batch": 2})[0])
    assert [dim.dim_param or dim.dim_value for dim in fixed.graph.output[0].type.tensor_type.shape.dim] == [
        2,
        4,
        "width",
    ]


@pytest.mark.parametrize("passes", [[], ["SimplifyExpr", "ToANormalForm"]])
def test_outputs_keep_their_names_whatever_gives_them(passes):
    original = model_of("""(float[2] x) => (float[2] twice, float[2] again, float[2] same, float fixed, float[2] half) {
        hidden = Add (x, x)  twice = Identity (hidden)  again = Identity (hidden)  same = Identity (x)
        fixed = Constant <value_float = 2.0> ()  product = Div (x, fixed)  half = Cast <to = 1> (product)
    }""")
    module = relay.frontend.from_onnx(original)[0]
    for name in passes:
        module = getattr(relay.transform, name)()(module)
    model = relay.to_onnx(relay.parse(module.astext()))
    assert [each.name for each in model.graph.output] == ["twice", "again", "same", "fixed", "half"]


def test_copies_of_a_seeded_draw_give_different_numbers():
    module = relay.parse("def @draw() { random.draw_uniform(shape=[4], seed=5f) } def @main() { (@draw(), @draw()) }")
    first, second = onnxruntime.InferenceSession(relay.to_onnx(module).SerializeToString()).run(None, {})
    assert first.tolist() != second.tolist()
