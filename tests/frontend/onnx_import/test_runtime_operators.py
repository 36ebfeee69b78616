"""ONNX Runtime's own operators, one node at a time, beside ONNX Runtime."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from onnx_checks import expected, model_of, onnx, results

import relay
from relay.frontend.onnx_import.table import RUNTIME_OPERATORS
from relay.interp.kernel import KERNELS
from relay.ir.errors import RelayInternalError
from relay.ir.op import OPERATORS
from relay.ir.traversal import post_order

rng, F, I = np.random.default_rng(0), np.float32, np.int32  # noqa: E741
IN_STANDARD_DOMAIN = ("LayerNormalization", "SimplifiedLayerNormalization")


def real(*shape):
    return rng.normal(size=shape).astype(F)


def scales(*shape):
    return rng.uniform(0.01, 0.03, shape).astype(F)


def whole(dtype, *shape, most=None):
    return rng.integers(max(np.iinfo(dtype).min, -(most or 2**16)), most or np.iinfo(dtype).max, shape).astype(dtype)


def ids(count, *shape):
    return rng.integers(0, count, shape).astype(I)


class Given(NamedTuple):
    """An input of the model, whose sizes along `axes` it does not state. Other arrays are initializers."""

    array: np.ndarray
    axes: tuple = (0, 1)


def given(*shape, axes=(0, 1)):
    return Given(real(*shape), axes)


class Case(NamedTuple):
    name: str
    inputs: list
    attributes: dict = {}  # noqa: RUF012
    outputs: str = "y"
    """A letter for each, and `-` for one that is left out."""

    def make_model(self, varies=False):
        helper, names = onnx.helper, ["" if each is None else f"in{at}" for at, each in enumerate(self.inputs)]
        outputs = [each.strip("-") for each in self.outputs]
        domain = "" if self.name in IN_STANDARD_DOMAIN else "com.microsoft"
        node = helper.make_node(self.name, names, outputs, domain=domain, **self.attributes)
        graph = helper.make_graph([node], "graph", [], [onnx.ValueInfoProto(name=each) for each in outputs if each])
        for name, each in zip(names, self.inputs):
            if isinstance(each, Given):
                shape = [None if varies and at in each.axes else size for at, size in enumerate(each.array.shape)]
                dtype = helper.np_dtype_to_tensor_dtype(each.array.dtype)
                graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
            elif name:
                graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(each), name))
        opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    @property
    def arrays(self):
        return [each.array for each in self.inputs if isinstance(each, Given)]

    def halved(self):
        def halve(each):
            if isinstance(each, Given):
                return each._replace(array=halve(each.array))
            return each.astype(np.float16) if getattr(each, "dtype", None) == F else each

        return self._replace(inputs=list(map(halve, self.inputs)))


def list_fusions():
    x, vector = given(2, 3, 8), real(8)
    yield Case("Gelu", [x])
    yield from (Case(name, [x, vector]) for name in ("BiasGelu", "FastGelu"))
    yield from (Case(name, [x]) for name in ("FastGelu", "QuickGelu"))
    yield Case("QuickGelu", [x], {"alpha": 1.0})
    yield Case("LayerNormalization", [x, vector, real(8)], {"epsilon": 0.1}, "ymi")
    yield Case("LayerNormalization", [x, real(3, 8)], {"axis": 1})
    yield Case("SimplifiedLayerNormalization", [x, vector], {"epsilon": 0.1}, "yi")
    yield Case("SimplifiedLayerNormalization", [x, real(3, 8)], {"axis": -2, "stash_type": 1})
    for skip in given(2, 3, 8), real(1, 3, 8), real(3, 8):
        yield Case("SkipLayerNormalization", [x, skip, vector, real(8), real(8)], {"epsilon": 0.1}, "y--s")
    yield Case("SkipLayerNormalization", [x, given(2, 3, 8), vector], {}, "ymi")
    yield Case("SkipSimplifiedLayerNormalization", [x, given(2, 3, 8), vector, real(8)], {"epsilon": 0.1}, "ymis")
    words, segments, mask = Given(ids(9, 2, 3)), Given(ids(2, 2, 3)), Given(I([[1, 1, 0], [1, 0, 0]]))
    tables = [real(9, 8), real(5, 8), real(2, 8), vector, real(8)]
    yield Case("EmbedLayerNormalization", [words, segments, *tables, mask], {"mask_index_type": 1}, "yms")
    for positions in ids(5, 2, 3), ids(5, 1, 3):
        inputs = [words, None, *tables[:2], None, *tables[3:], None, Given(positions)]
        yield Case("EmbedLayerNormalization", inputs, {"epsilon": 0.1}, "ym")
    for flags in product((0, 1), repeat=4):
        attributes = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags), alpha=0.5)
        shapes = [[2, 3, *pair[:: -1 if flag else 1]] for pair, flag in zip(([4, 5], [5, 6]), flags)]
        shapes = [[c, a, b, d] if flag else [a, b, c, d] for (a, b, c, d), flag in zip(shapes, flags[2:])]
        yield Case("FusedMatMul", [given(*shape) for shape in shapes], attributes)
    yield Case("FusedMatMul", [x, real(5, 8)], {"transB": 1})
    yield Case("FusedMatMul", [given(8, axes=()), real(8, 5)], {"transA": 1})
    image = given(2, 4, 5, 5, axes=(0, 2, 3))
    for name, settings in {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "LeakyRelu": 1, "Clip": 2, "HardSigmoid": 2}.items():
        attributes = {"activation": name, "group": 2, "pads": [1, 0, 1, 0], "strides": [2, 1]}
        attributes |= {"activation_params": [0.1, 0.7][:settings]} if settings else {}
        yield Case("FusedConv", [image, real(6, 2, 3, 3), real(6), *[given(2, 6, 3, 3)] * (name == "Relu")], attributes)
    for settings in (
        {"activation": "Relu"},
        {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.3},
    ):
        yield Case("FusedGemm", [given(3, 8), real(5, 8), real(5)], {"transB": 1, "beta": 0.5, **settings})


def list_masks(keys):
    yield None
    yield Given(I([keys, 2]))
    yield Given(I([keys - 1, keys, 0, 1]))
    yield Given(I([keys - 1, 2, 0, 3, 6, 0, keys, 2 * keys]))
    yield Given(I([[1] * keys, [0, *[1] * (keys - 2), 0]]))
    yield Given(ids(2, 2, 3, keys) | I([1, *[0] * (keys - 1)]))


def list_attentions():
    x, weights, bias = given(2, 3, 8), real(8, 24) / 3, real(24)
    for mask, is_causal in product(list_masks(3), (0, 1)):
        yield Case("Attention", [x, weights, bias, mask], {"num_heads": 2, "unidirectional": is_causal})
    for mask in list_masks(7):
        inputs = [x, weights, bias, mask, given(2, 2, 2, 4, 4, axes=(1, 3))]
        yield Case("Attention", inputs, {"num_heads": 2, "unidirectional": 1, "do_rotary": 0}, "yp")
    attributes = {"num_heads": 2, "qkv_hidden_sizes": [6, 6, 12], "scale": 0.3, "mask_filter_value": -2.0}
    yield Case("Attention", [x, weights, bias, Given(I([3, 0])), None, given(1, 2, 3, 3)], attributes)
    yield Case("Attention", [x, weights, bias, None, None, given(2, 1, 3, 3)], {"num_heads": 2}, "yp")
    quantized = [Given(whole("uint8", 2, 3, 8)), whole("int8", 8, 24, most=64), bias, scales()]
    inputs = [*quantized, scales(24), Given(I([3, 2])), np.uint8(120), whole("int8", 24, most=9)]
    yield Case("QAttention", inputs, {"num_heads": 2})
    inputs = [*quantized, scales(), None, np.uint8(120), None, given(2, 2, 2, 4, 4, axes=(1, 3))]
    yield Case("QAttention", inputs, {"num_heads": 2, "unidirectional": 1}, "yp")

    name, cross = "MultiHeadAttention", [x, given(2, 5, 8), given(2, 5, 12), real(28)]
    for mask in list_masks(5):
        if not (mask and mask.array.shape == (4,)):  # It has no starts.
            yield Case(name, [*cross, mask, given(1, 2, 3, 5)], {"num_heads": 2, "scale": 0.3})
    heads = [given(2, 2, 5, 4, axes=(0, 2)) for _ in "kv"]
    yield Case(name, [x, *heads, bias], {"num_heads": 2})
    yield Case(name, [given(2, 1, 8), *heads], {"num_heads": 2, "unidirectional": 1})
    for length in 1, 3:
        own, mask = [given(2, length, 8) for _ in "qkv"], Given(I([[1] * (5 + length), [0] * 2 + [1] * (3 + length)]))
        yield Case(name, [*own, bias, mask, None, *heads], {"num_heads": 2, "unidirectional": 1}, "ykv")
        yield Case(name, own, {"num_heads": 2, "unidirectional": 1}, "ykv")
    yield Case(name, cross, {"num_heads": 2, "unidirectional": 1})


def list_rotations():
    for interleaved, (half, sizes) in product((0, 1), [(4, {}), (2, {"num_heads": 2, "rotary_embedding_dim": 4})]):
        caches, attributes = [real(9, half), real(9, half)], {"interleaved": interleaved, **sizes}
        yield Case("RotaryEmbedding", [given(2, 3, 16), Given(np.int64(ids(9, 2, 3))), *caches], attributes)
        yield Case("RotaryEmbedding", [given(2, 2, 3, 8, axes=(0, 2)), Given(np.int64([4]), ()), *caches], attributes)


def grouped(length, past, ends, *others, is_packed=False, **attributes):
    """Four heads in two groups. Each sequence has `ends` positions afterwards."""
    batch = len(ends)
    own = [given(batch, length, 128), None, None] if is_packed else [given(batch, length, n) for n in (64, 32, 32)]
    pasts = [None if past is None else given(batch, 2, past, 16, axes=(0, 2)) for _ in "kv"]
    inputs = [*own, *pasts, Given(I(ends) - 1), Given(np.array(max(ends), I)), *others]
    return Case("GroupQueryAttention", inputs, {"num_heads": 4, "kv_num_heads": 2, **attributes}, "ykv")


def list_grouped_attentions():
    caches = real(12, 8), real(12, 8)
    for sizes in (3, None, [3, 3]), (3, 0, [3, 2]), (3, 8, [3]), (1, 4, [5, 3]), (1, 8, [5, 3]), (3, 4, [7]):
        yield grouped(*sizes)
        yield grouped(*sizes, *caches, do_rotary=1, local_window_size=2, is_packed=True)
    for sizes in (3, 0, [3, 3]), (1, 4, [5, 4]), (3, 4, [7]):
        positions = Given(np.int64(ids(9, len(sizes[2]), sizes[0])))
        yield grouped(*sizes, *caches, positions, do_rotary=1, rotary_interleaved=1, scale=0.1)
        yield grouped(*sizes, None, None, None, given(1, 4, sizes[0], sizes[2][0]), softcap=1.5)
    yield grouped(1, 8, [5, 4], None, None, None, given(2, 1, 1, 5), real(4))
    yield grouped(3, 0, [3], smooth_softmax=1, k_quant_type="NONE", qk_norm_epsilon=1e-6)
    yield grouped(3, 4, [7], causal=0)


def list_q_linear(dtype):
    def quantized(*shape, axes=(0,)):
        return Given(whole(dtype, *shape), axes), scales(), whole(dtype, most=100)

    x, y, image = quantized(2, 3, 16), (F(0.031), whole(dtype, most=60)), quantized(2, 5, 6, 7)
    yield from (Case(name, [*x, *quantized(3, 1), *y]) for name in ("QLinearAdd", "QLinearMul"))
    yield Case("QLinearAdd", [*x, *x, y[0]])
    few, odd = Given(whole(dtype, 2, 64, most=12)), np.array(3, dtype)  # Half of the results are ties.
    yield Case("QLinearAdd", [few, F(2 / 255), odd, np.array(7, dtype), F(1 / 255), odd * 2, F(2 / 255), odd])
    yield Case("QLinearMul", [few, F(0.5), odd, few, F(0.25), odd, F(0.25), odd])
    yield Case("QLinearSigmoid", [*x, F(1 / 256), None])
    yield Case("QLinearLeakyRelu", [*x, *y], {"alpha": 0.2})
    for opset, scale in (11, 1 / 256), (13, 1 / 256), (13, 0.0071):
        yield Case("QLinearSoftmax", [*x, F(scale), np.array(np.iinfo(dtype).min, dtype)], {"axis": 1, "opset": opset})
    yield Case("QLinearConcat", [*y, *x, *quantized(2, 5, 16)], {"axis": 1})
    yield Case("QLinearWhere", [Given(real(2, 1, 16) > 0), *x, *quantized(2, 3, 16), *y])
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    for is_last, counts, ceil in (0, 0, 0), (1, 1, 0), (0, 0, 1), (1, 1, 1):
        attributes = {**window, "channels_last": is_last, "count_include_pad": counts, "ceil_mode": ceil}
        yield Case("QLinearAveragePool", [*image, *y], attributes)
    yield from (Case("QLinearGlobalAveragePool", [*image, *y], {"channels_last": is_last}) for is_last in (0, 1))
    yield Case("NhwcMaxPool", image[:1], window)
    weights = whole("int8", 4, 7, 3, 2, most=64), scales(4) / 9, np.int8(0)
    yield Case("QLinearConv", [*image, *weights, *y, whole(I, 4, most=900)], {**window, "channels_last": 1})
    matrix, bias = (whole("int8", 5, 16, most=64), scales(5), np.zeros(5, np.int8)), whole(I, 5, most=900)
    yield Case("QGemm", [*quantized(3, 16), *matrix, bias, F(0.09), y[1]], {"transB": 1, "alpha": 0.7})
    yield Case("QGemm", [*quantized(5, 3, axes=(1,)), matrix[0], scales(), np.int8(3)], {"transA": 1})
    inputs = [x[0], matrix[0].T, x[1], matrix[1], x[2], whole("int8", 5, most=9), real(5)]
    yield from (Case("MatMulIntegerToFloat", inputs[:count]) for count in (4, 7))
    yield Case("MatMulIntegerToFloat", [x[0], Given(whole("int8", 2, 16, 4, most=64)), x[1], scales(), x[2]])


def list_quantized():
    for dtype in "uint8", "int8":
        yield from list_q_linear(dtype)
        weights = whole(dtype, 8, 5, most=64)
        yield Case("DynamicQuantizeMatMul", [given(2, 3, 8), weights, scales(5), whole(dtype, 5, most=9), real(5)])
        yield Case("DynamicQuantizeMatMul", [given(3, 8, axes=(0,)), weights, scales()])
    for dtype in "int16", "uint16", "int8":
        yield Case("QuantizeLinear", [given(2, 3, 8), F(5e-5), whole(dtype)])
        yield Case("QuantizeLinear", [given(2, 3, 8), scales(8) / 99, whole(dtype, 8)], {"axis": 2})
        yield Case("DequantizeLinear", [Given(whole(dtype, 2, 3, 8)), scales(3), whole(dtype, 3)], {"axis": 1})
    for direction, count, shape in ("forward", 1, (1,)), ("bidirectional", 2, (2, 16)):
        weights = [whole("int8", count, size, 16, most=64) for size in (8, 4)]
        parameters = [each for _ in "wr" for each in (scales(*shape), np.zeros(shape, np.int8))]
        inputs = [
            given(3, 2, 8),
            *weights,
            real(count, 32),
            None,
            given(count, 2, 4, axes=(1,)),
            None,
            None,
            *parameters,
        ]
        yield Case("DynamicQuantizeLSTM", inputs, {"direction": direction, "hidden_size": 4}, "yhc")
    tables = [whole("uint8", *shape) for shape in ((9, 8), (5, 8), (2, 8), (8,), (8,))]
    inputs = [*tables, Given(I([[1, 1, 0], [1, 0, 0]])), *(scales() for _ in tables), *(whole("uint8") for _ in tables)]
    yield Case("QEmbedLayerNormalization", [Given(ids(9, 2, 3)), Given(ids(2, 2, 3)), *inputs], {}, "ym")


def n_bits(bits, depth, zeros=None, g_idx=None, bias=None, columns=6):
    blocks = -(-depth // 16)
    zeros = {"packed": whole("uint8", columns, -(-blocks * bits // 8)), "float": real(columns, blocks) + 7}.get(zeros)
    inputs = [
        given(2, 3, depth),
        whole("uint8", columns, blocks, 2 * bits),
        scales(columns, blocks),
        zeros,
        g_idx,
        bias,
    ]
    return Case("MatMulNBits", inputs, {"K": depth, "N": columns, "bits": bits, "block_size": 16})


def list_blocked():
    for bits, depth, zeros in product((2, 4, 8), (32, 41), (None, "packed")):
        yield n_bits(bits, depth, zeros)
    yield n_bits(4, 48, "float", bias=real(6))
    yield from (n_bits(4, 48, zeros, I(rng.permutation(48) // 16)) for zeros in (None, "float"))
    yield n_bits(4, 48, g_idx=ids(3, 48))
    yield n_bits(4, 41, "float")
    rows = Given(np.int64([[0, -1, 3], [2, 2, 1]]))
    for bits, has_zeros in product((2, 4, 8), (False, True)):
        inputs = [whole("uint8", 5, 6 * bits), rows, scales(5, 3), *[whole("uint8", 5, -(-3 * bits // 8))] * has_zeros]
        yield Case("GatherBlockQuantized", inputs, {"bits": bits, "block_size": 16})
    nibble = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    inputs = [
        whole("int8", 32, 5, most=8).astype(nibble),
        rows,
        scales(2, 5),
        whole("int8", 2, 5, most=8).astype(nibble),
    ]
    yield Case("GatherBlockQuantized", inputs, {"block_size": 16, "gather_axis": 1, "quantize_axis": 0})


CASES = [
    *list_fusions(),
    *list_attentions(),
    *list_rotations(),
    *list_grouped_attentions(),
    *list_quantized(),
    *list_blocked(),
]
LAST_OF_EACH = {case.name: case for case in CASES}
HALVED = [
    "SkipLayerNormalization",
    "SkipSimplifiedLayerNormalization",
    "SimplifiedLayerNormalization",
    "RotaryEmbedding",
    "GroupQueryAttention",
    "MatMulNBits",
]
CASES += [LAST_OF_EACH[name].halved() for name in HALVED]


def name_case(case):
    return getattr(case, "name", None)


def assert_like(found, wanted):
    assert [(each.dtype, each.shape) for each in found] == [(each.dtype, each.shape) for each in wanted]
    for ours, theirs in zip(found, wanted):
        if ours.dtype.kind == "f":
            tolerance = 4e-3 if ours.dtype == np.float16 else 2e-5
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:  # Another order of float operations may round a near tie the other way.
            steps = np.abs(np.int64(ours) - theirs)
            assert steps.max() <= 1 and steps.mean() <= 0.01


@pytest.mark.parametrize("case", CASES, ids=name_case)
def test_operator_agrees(case):
    wanted = expected(case.make_model(), *case.arrays)
    for varies in False, True:
        module, _ = relay.frontend.from_onnx(case.make_model(varies))
        assert_like(results(module, *case.arrays), wanted)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "cuda-sim"])
@pytest.mark.parametrize("case", CASES, ids=name_case)
def test_operator_compiles(case, target, caplog):
    module, _ = relay.frontend.from_onnx(model := case.make_model(varies=True))
    assert_like(results(module, *case.arrays, target=target), expected(model, *case.arrays))
    assert not caplog.records  # A fallback to NumPy is logged.


def test_every_operator_is_tested():
    assert {*LAST_OF_EACH, "QLinearReduceMean"} == {name.removeprefix("com.microsoft.") for name in RUNTIME_OPERATORS}


def list_equivalents():
    """What ONNX Runtime does not compute on a CPU, each with another form that it does."""
    q, k, v = real(3, 2, 3, 2, 4)
    plain = Case("MultiHeadAttention", [*(Given(each.reshape(2, 3, 8)) for each in (q, k, v))], {"num_heads": 2})
    yield plain._replace(inputs=[Given(np.stack([q, k, v], 3))]), plain
    yield plain._replace(inputs=[plain.inputs[0], Given(np.stack([k, v], 3))]), plain
    inputs = [Given(whole("uint8", 2, 3, 4, 5)), scales(), np.uint8(9), scales(), np.uint8(7)]
    yield Case("QLinearReduceMean", inputs, {"axes": [2, 3], "keepdims": 1}), Case("QLinearGlobalAveragePool", inputs)
    # With g_idx, it takes 8 in place of packed zero points.
    case = n_bits(4, 48, "packed", I(rng.permutation(48) // 16))
    zeros = F(np.stack([case.inputs[3] % 16, case.inputs[3] // 16], -1).reshape(6, 4)[:, :3])
    yield case, case._replace(inputs=[*case.inputs[:3], zeros, *case.inputs[4:]])


@pytest.mark.parametrize(("case", "other"), [*list_equivalents()], ids=name_case)
def test_operator_agrees_with_another_form(case, other):
    module, _ = relay.frontend.from_onnx(case.make_model(varies=True))
    assert_like(results(module, *case.arrays), expected(other.make_model(), *other.arrays))


@pytest.mark.parametrize("name", ["MatMulNBits", "GatherBlockQuantized", "QAttention", "DynamicQuantizeLSTM"])
def test_weights_may_be_parameters(name):
    case = LAST_OF_EACH[name]
    module, params = relay.frontend.from_onnx(model := case.make_model(), freeze_params=False)
    assert params
    assert_like(results(module, *case.arrays, **params), expected(model, *case.arrays))


@pytest.mark.parametrize("form", [(None,), ("packed",), ("float",), (None, I(np.arange(512) % 32))])
def test_blocked_weights_stay_narrow(form):
    module, _ = relay.frontend.from_onnx(n_bits(4, 512, *form, columns=256).make_model())
    for each in module, relay.transform.FoldConstant()(module):
        constants = [node.known_type for node in post_order(each["main"]) if isinstance(node, relay.Constant)]
        assert [ty.dtype for ty in constants if np.prod(ty.shape) >= 512 * 256] == ["uint4"]


def list_large_weights():
    yield from (n_bits(4, 512, zeros, columns=256) for zeros in (None, "packed", "float"))
    rows, nibble = Given(np.int64([[0, -1, 3]])), onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    for table in whole("int8", 999, 256, most=8).astype(nibble), whole("uint8", 999, 128):
        yield Case("GatherBlockQuantized", [table, rows, scales(999, 8)], {"block_size": 32})


@pytest.mark.parametrize("case", [*list_large_weights()], ids=name_case)
def test_weights_of_four_bits_keep_their_size_in_an_export(case):
    again = relay.to_onnx(relay.frontend.from_onnx(model := case.make_model(varies=True))[0])
    assert again.ByteSize() == pytest.approx(model.ByteSize(), rel=0.1)
    assert_like(expected(again, *case.arrays), expected(model, *case.arrays))


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "outputs", "message"),
    [
        ("Gelu", {}, {"fast": 1}, "y", "its attribute 'fast' is not supported"),
        ("Gelu", {2: real(1)}, {}, "y", "its input 'in2' is not supported"),
        ("Attention", {}, {"do_rotary": 1}, "y", "its attribute 'do_rotary' is not supported"),
        ("Attention", {}, {"num_heads": None}, "y", "the attribute num_heads must be given"),
        ("Attention", {}, {"num_heads": 2.0}, "y", "num_heads must be INT"),
        ("Attention", {3: ids(2, 2, 1, 3, 3)}, {}, "y", "a mask of .* is not supported"),
        ("MultiHeadAttention", {9: ids(1, 2, 1, 5)}, {}, "y", "its input cache_indirection, 'in9', is not supported"),
        ("MultiHeadAttention", {}, {}, "y--q", "its result 'q' is not supported"),
        ("GroupQueryAttention", {}, {"k_quant_type": "PER_TENSOR"}, "y", "its attribute 'k_quant_type' is not"),
        ("GroupQueryAttention", {12: real(1)}, {}, "y", "its input k_scale, 'in12', is not supported"),
        ("FusedGemm", {}, {"activation": "Mish"}, "y", "the activation 'Mish' is not supported"),
        ("MatMulNBits", {}, {"bits": 3}, "y", "bits must be 2, 4 or 8, not 3"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(name, inputs, attributes, outputs, message):
    case = LAST_OF_EACH[name]
    inputs = dict(enumerate(case.inputs)) | inputs
    case = Case(name, list(map(inputs.get, range(max(inputs) + 1))), case.attributes | attributes, outputs)
    with pytest.raises(relay.RelayError, match=f"{name}: {message}"):
        relay.frontend.from_onnx(case.make_model())


@pytest.mark.parametrize("case", LAST_OF_EACH.values(), ids=name_case)
def test_a_damaged_node_is_an_error(case):
    others = (None, F(1), real(2), ids(2, 2, 2, 2, 2, 2))
    damaged = [
        case._replace(inputs=[*case.inputs[:at], other, *case.inputs[at + 1 :]])
        for at, other in product(range(len(case.inputs)), others)
    ]
    damaged += (case._replace(inputs=case.inputs[:count]) for count in range(len(case.inputs)))
    damaged += (case._replace(attributes=case.attributes | {name: 0}) for name in case.attributes)
    refused = 0
    for each in damaged:
        try:
            relay.frontend.from_onnx(each.make_model())
        except relay.RelayError as error:
            assert not isinstance(error, RelayInternalError)
            refused += 1
    assert refused


@pytest.mark.parametrize("ends", [[7], [2]])
def test_a_past_that_cannot_have_the_stated_length_is_an_error(ends):
    case = grouped(3, 3, ends)
    module, _ = relay.frontend.from_onnx(case.make_model())
    with pytest.raises(relay.RelayError, match="take"):
        results(module, *case.arrays)


def test_a_users_meaning_wins():
    model = model_of("(float[2] x) => (float[2] y) { y = com.microsoft.Gelu (x) }")
    try:
        relay.register_op("com.microsoft.Gelu", kernel=lambda data: data + 1)(lambda data: data)
        assert results(relay.frontend.from_onnx(model)[0], [1, 2])[0].tolist() == [2, 3]
    finally:
        OPERATORS.discard("com.microsoft.Gelu")
        KERNELS.discard("com.microsoft.Gelu")
