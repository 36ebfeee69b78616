"""The operator builders, called as TVM's users call them."""

import inspect
import json
import pydoc
import re
from operator import attrgetter

import numpy as np
import pytest
from support import CORPUS, assert_close, needs_corpus

import relay
from relay.testing import run_infer_type

X = relay.var("x", shape=(1, 2, 4, 4))
W = relay.var("w", shape=(3, 2, 3, 3))
SHAPE = relay.var("shape", shape=(2,), dtype="int64")
N = relay.var("n", "int32")


def evaluate(expr, *inputs):
    return relay.create_executor("graph", device=relay.cpu(), target="llvm").evaluate(expr)(*inputs).numpy()


@needs_corpus
def test_every_builder_has_tvms_signature():
    theirs = json.loads((CORPUS / "operators.json").read_text(encoding="utf-8"))["python"]
    for name, signature in theirs.items():
        parameters = inspect.signature(attrgetter(name.removeprefix("relay."))(relay)).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        ours = str(bare).replace(", rounding='None')", ")")  # TFLite's arithmetic is asked for last.
        assert ours == re.sub(r": [^=]+ = ", "=", signature), name


def test_help_shows_the_real_parameters():
    text = pydoc.render_doc(relay.nn.conv2d, renderer=pydoc.plaintext)
    assert "conv2d(data,weight,strides=(1,1),padding=(0,0)" in "".join(text.split())
    with pytest.raises(TypeError, match=r"conv2d\(\) got an unexpected keyword argument 'stride'"):
        relay.nn.conv2d(X, W, stride=2)


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (relay.nn.conv2d(X, W, padding=1), "nn.conv2d(%x, %w, padding=[1, 1, 1, 1])"),
        (relay.nn.conv2d(X, W, 2, (1, 0)), "nn.conv2d(%x, %w, strides=[2, 2], padding=[1, 0, 1, 0])"),
        (relay.nn.max_pool2d(X, 2), "nn.max_pool2d(%x, pool_size=[2, 2], padding=[0, 0, 0, 0])"),
        (relay.sum(X, axis=1), "sum(%x, axis=[1])"),
        (relay.reshape(X, 32), "reshape(%x, newshape=[32])"),
        (relay.reshape(X, relay.const([4, 8])), "reshape(%x, newshape=[4, 8])"),
        (relay.reshape(X, SHAPE), "dyn.reshape(%x, %shape)"),
        (relay.zeros(SHAPE, "int8"), 'dyn.zeros(%shape, dtype="int8")'),
        (relay.concatenate([X, X], 1), "concatenate((%x, %x), axis=1)"),
        (relay.split(X, 2, axis=1)[-1], "split(%x, indices_or_sections=2, axis=1).1"),
        (relay.nn.dropout(X, 0.25), "nn.dropout(%x, rate=0.25).0"),
        (-(X + X) / relay.const(2.0), "divide(negative(add(%x, %x)), 2f)"),
        (N * N >= -N, "greater_equal(multiply(%n, %n), negative(%n))"),
        (X.astype("int8"), 'cast(%x, dtype="int8")'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_conveniences(built, text):
    params = [X, W, SHAPE, N]
    written = ", ".join(f"%{param.name_hint}: {param.type_annotation}" for param in params)
    relay.assert_structural_equal(relay.Function(params, built), relay.parse_expr(f"fn ({written}) {{ {text} }}"))


def test_a_pad_width_that_is_an_expression_picks_the_dynamic_form():
    x, width = relay.var("x", shape=(3,)), relay.var("width", shape=(1, 2), dtype="int64")
    padded = relay.nn.pad(x, width, pad_mode="reflect")
    assert padded.op.name == "dyn.nn.pad"
    result = evaluate(relay.Function([x, width], padded), np.float32([1, 2, 3]), np.array([[2, 1]]))
    assert result.tolist() == [3, 2, 1, 2, 3, 2]


def test_several_results_can_be_unpacked():
    x = relay.var("x", shape=(4,))
    values, indices = relay.topk(x, k=2)
    both = relay.Function([x], relay.stack([values, indices.astype("float32")], 0))
    assert evaluate(both, np.float32([5, 9, 1, 7])).tolist() == [[9, 7], [1, 3]]


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
@pytest.mark.parametrize(
    "shapes",
    [[(3, 4)] * 3, [()] * 3, [(), (2, 3), (2, 3)], [(4,), (), ()], [(2, 1), (1, 3), (4, 1, 1)], [(0, 2), (2,), ()]],
    ids=str,
)
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_where(dtype, shapes, is_dynamic):
    generator = np.random.default_rng(0)
    cond_data = generator.integers(-1, 2, shapes[0]).astype(dtype)
    x_data, y_data = (generator.random(shape).astype("float32") for shape in shapes[1:])
    declared = [[relay.Any() if is_dynamic else size for size in shape] for shape in shapes]
    cond = relay.var("cond", relay.TensorType(declared[0], dtype))
    x, y = relay.var("x", shape=declared[1]), relay.var("y", shape=declared[2])
    func = run_infer_type(relay.Function([cond, x, y], relay.where(cond, x, y)))

    expected = np.where(cond_data, x_data, y_data)
    shape = [relay.Any()] * expected.ndim if is_dynamic else expected.shape
    assert func.body.checked_type == relay.TensorType(shape, "float32")
    assert_close(evaluate(func, cond_data, x_data, y_data), expected)


def test_where_finds_at_run_time_that_shapes_do_not_fit():
    cond, x = relay.var("cond", shape=(relay.Any(),), dtype="bool"), relay.var("x", shape=(relay.Any(),))
    with pytest.raises(relay.RelayRuntimeError, match="Invalid broadcast shapes"):
        evaluate(relay.Function([cond, x], relay.where(cond, x, x)), np.ones(2, bool), np.ones(3, "float32"))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: relay.add(X, "one"), "must be an expression"),
        (lambda: relay.sum(X, axis=N), "axis must be a Python value or a constant"),
        (lambda: relay.reshape(X, [N, 2]), "cannot be a list of expressions"),
        (lambda: relay.const(2**40), "does not fit in int32"),
        (lambda: relay.var("x", (2, 3)), "a shape is given as shape="),
    ],
)
def test_a_wrong_argument_is_named(build, message):
    with pytest.raises(relay.RelayError, match=message):
        build()
