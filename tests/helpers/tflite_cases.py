"""For each TFLite operator, a random model of it, and the dtypes for which each runtime is the judge."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tflite_files import Graph, Layer, Tensor, constant, example, in_litert, in_micro, packed, random_value, table

QUANTIZED = ("int8", "uint8", "int16")


class Case(NamedTuple):
    name: str
    dtype: str
    judge: Any
    make: Any
    """Gives a layer, or a list of graphs, from a `Draw`."""

    def __str__(self):
        return f"{self.name}-{self.dtype}"

    def drawn(self, seed, **options):
        """The graphs, and the inputs of three runs."""
        draw = Draw(np.random.default_rng(seed), self.dtype)
        graphs = self.make(draw, **options)
        graphs = [Graph(graphs)] if isinstance(graphs, Layer) else graphs
        return graphs, [[random_value(draw.random, each) for each in graphs[0].inputs] for _ in range(3)]


CASES = []


def _detect_in_litert(*trial):
    """It leaves rubbish after the detections."""
    runs = in_litert(*trial)
    for *lists, count in runs:
        for each in lists:
            each[0, int(count[0]) :] = 0
    return runs


def case(names, micro="", litert="", optimized="", unaccelerated="", detector=""):
    """The function gets one of `names`, less any `/variant`, and a `Draw`."""
    judges = {
        in_micro: micro,
        in_litert: litert,
        partial(in_litert, kernels="AUTO"): optimized,
        _detect_in_litert: detector,
    }
    judges[partial(in_litert, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")] = unaccelerated

    def register(make):
        for name in names.split():
            for judge, dtypes in judges.items():
                CASES.extend(Case(name, dtype, judge, partial(make, name.split("/")[0])) for dtype in dtypes.split())
        return make

    return register


class Draw:
    def __init__(self, random, dtype):
        self.random, self.dtype, self.is_quantized = random, dtype, dtype in QUANTIZED

    def choice(self, *options):
        return options[self.random.integers(len(options))]

    def sizes(self, count, low=1, high=5):
        return self.random.integers(low, high + 1, count).tolist()

    def flag(self):
        return self.choice(False, True)

    def activation(self):
        return {"fused_activation_function": self.choice(0, 0, 1, 2, 3)}

    def tensor(self, shape, span=8.0, dtype=None, **fields):
        """If it is quantized, its values cover about `span`."""
        dtype = dtype or self.dtype
        if dtype not in QUANTIZED:
            return Tensor(shape, dtype, **fields)
        limits = np.iinfo(dtype)
        zero_point = 0 if dtype == "int16" else int(self.random.integers(limits.min, limits.max))
        scale = span * self.random.uniform(0.5, 2) / 2**limits.bits
        return Tensor(shape, dtype, **{"scale": scale, "zero_point": zero_point} | fields)

    def fixed(self, shape, low, high):
        """An output whose range the operator dictates."""
        if self.dtype == "int16":
            return Tensor(shape, "int16", 2**-15)
        steps = round(-low / (high - low) * 256) - 128 * (self.dtype == "int8")
        return self.tensor(shape, scale=(high - low) / 256, zero_point=steps) if self.is_quantized else Tensor(shape)

    def filled(self, tensor):
        tensor.data = random_value(self.random, tensor)
        return tensor

    def weight(self, shape, axis=None, dtype=None):
        """From -1 to 1, with a scale for each entry along `axis`."""
        dtype = dtype or {"int16": "int8"}.get(self.dtype, self.dtype)
        if dtype in ("int2", "int4"):
            limit = 2 ** int(dtype[-1]) // 2
            scale = self.random.uniform(0.5, 1.5, () if axis is None else shape[axis]) / limit
            return packed(self.random.integers(-limit, limit, shape), dtype, scale, axis=axis or 0)
        if (dtype, self.dtype) == ("uint8", "float32"):
            return constant(self.weight(shape, None, "int8").data, dtype, 1 / 127)
        if dtype != "int8":
            return self.filled(self.tensor(shape, 2, dtype, within=None if dtype in QUANTIZED else (-1, 1)))
        scale = self.random.uniform(0.5, 1.5, () if axis is None else shape[axis]) / 127
        return self.filled(Tensor(shape, "int8", scale, axis=axis or 0, within=(-127, 127)))

    def bias(self, count, data, weight, dtype=None):
        if not self.is_quantized:
            return self.weight([count])
        scale = np.float32(data.scale) * np.float32(weight.scale)
        dtype = dtype or ("int64" if self.dtype == "int16" else "int32")
        return self.filled(Tensor([count], dtype, scale, within=(-5000, 5000)))

    def broadcasting(self):
        shape = [*self.sizes(3), 37]
        return self.choice((shape, shape), (shape, [37]), ([1, shape[1], 1, 37], shape), (shape, [1])), shape


def like(tensor, shape=None):
    return Tensor(tensor.shape if shape is None else shape, tensor.dtype, tensor.scale, tensor.zero_point)


def state(tensor):
    tensor.extra["is_variable"] = True
    return tensor


# Layers with weights


def _window(draw, window, dilated=True):
    """The options, and the input's and the output's height and width."""
    strides, padding = draw.sizes(2, 1, 3), draw.choice(0, 1)
    dilation = draw.sizes(2, 1, 2) if dilated else [1, 1]
    extents = (np.array(window) - 1) * dilation + 1
    lengths = extents + draw.sizes(2, 0, 7)
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], **draw.activation()}
    options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]} if dilated else {}
    return options, lengths, -(-(lengths - (extents - 1) * padding) // strides)


@case("CONV_2D", micro="int8 int16", litert="float32 uint8")
def conv2d(name, draw, weights=None):
    window, (batch, inputs, outputs), groups = draw.sizes(2, 1, 3), draw.sizes(3), draw.choice(1, 1, 2)
    groups = 1 if "uint8" in (weights, draw.dtype) else groups
    options, lengths, results = _window(draw, window)
    data = draw.tensor([batch, *lengths, inputs * groups])
    weight = draw.weight([outputs * groups, *window, inputs], 0, weights)
    bias = draw.bias(outputs * groups, data, weight, draw.choice(None, "int32"))
    output = draw.tensor([batch, *results, outputs * groups], 30)
    return Layer(name, [data, weight, bias], output, "Conv2D", **options)


@case("DEPTHWISE_CONV_2D", micro="int8 int16", litert="float32 uint8")
def depthwise(name, draw, weights=None):
    window, (batch, inputs), multiplier = draw.sizes(2, 1, 3), draw.sizes(2), draw.choice(1, 1, 3)
    options, lengths, results = _window(draw, window)
    data, weight = draw.tensor([batch, *lengths, inputs]), draw.weight([1, *window, inputs * multiplier], 3, weights)
    output, bias = draw.tensor([batch, *results, inputs * multiplier], 20), draw.bias(inputs * multiplier, data, weight)
    return Layer(name, [data, weight, bias], output, "DepthwiseConv2D", depth_multiplier=multiplier, **options)


@case("TRANSPOSE_CONV", micro="int8 int16", litert="float32 uint8")
def transpose_conv(name, draw, weights=None):
    window, (batch, inputs, outputs) = draw.sizes(2, 1, 4), draw.sizes(3)
    options, results, lengths = _window(draw, window, dilated=False)
    data, weight = draw.tensor([batch, *lengths, inputs]), draw.weight([outputs, *window, inputs], 0, weights)
    output, bias = draw.tensor([batch, *results, outputs], 30), [draw.bias(outputs, data, weight)] * draw.flag()
    return Layer(name, [constant(output.shape), weight, data, *bias], output, "TransposeConv", **options)


@case("CONV_3D", litert="float32")
def conv3d(name, draw):
    inputs = Tensor([2, 4, 5, 6, 3]), draw.weight([2, 3, 2, 3, 4]), draw.weight([4])
    return Layer(name, inputs, Tensor([]), "Conv3D", padding=draw.choice(0, 1), stride_d=1, stride_h=2, stride_w=3)


@case("CONV_3D_TRANSPOSE", litert="float32")
def conv3d_transpose(name, draw):
    inputs = constant([2, 4, 6, 7, 4]), draw.weight([2, 3, 2, 4, 3]), Tensor([2, 4, 3, 3, 3]), draw.weight([4])
    return Layer(name, inputs, Tensor([]), "Conv3D", stride_d=1, stride_h=2, stride_w=3)


@case("FULLY_CONNECTED", micro="int8 int16", litert="float32 uint8")
def fully_connected(name, draw, weights=None):
    (depth, units), keeps = draw.sizes(2, 2, 30), draw.flag()
    data, weight = draw.tensor([2, 9, depth]), draw.weight([units, depth], draw.choice(None, 0), weights)
    bias = draw.choice(None, draw.bias(units, data, weight), draw.bias(units, data, weight))
    output = draw.tensor([2, 9, units] if keeps else [18, units], 30)
    options = {"keep_num_dims": keeps, "asymmetric_quantize_inputs": draw.flag(), **draw.activation()}
    return Layer(name, [data, weight, bias], output, "FullyConnected", **options)


@case("FULLY_CONNECTED/int4_weights", micro="int8")
def nibbles(name, draw):
    data = draw.tensor([9, 7])
    weight = Tensor([5, 7], "int4", 0.1, data=draw.random.integers(0, 256, 18, np.uint8))
    return Layer(name, [data, weight, draw.bias(5, data, weight)], draw.tensor([9, 5], 20), "FullyConnected")


@case("FULLY_CONNECTED/int16_weights", optimized="int16")
def wide_weights(name, draw):
    """The sums do not fit int32, although the bias is of that dtype."""
    data, weight = draw.tensor([3, 40], within=(9000, 32767)), draw.tensor([5, 40], 2, within=(9000, 32767))
    inputs = data, draw.filled(weight), draw.bias(5, data, weight, "int32")
    return Layer(name, inputs, draw.tensor([3, 5], 900), "FullyConnected")


@case("FULLY_CONNECTED/blocks", unaccelerated="float32")
@case("EMBEDDING_LOOKUP/blocks", litert="float32")
def blocks(name, draw):
    scales = constant(draw.random.uniform(0.05, 0.2, (8, 2)), "float16")
    weight = packed(draw.random.integers(-8, 8, (8, 64)), "int4", blocks=scales)
    if name == "EMBEDDING_LOOKUP":
        return Layer(name, [Tensor([5], "int32", within=(0, 7)), weight], Tensor([5, 64]))
    return Layer(name, [Tensor([3, 64]), weight, draw.weight([8])], Tensor([3, 8]), "FullyConnected")


@case("CONV_2D/groups_of_int8_weights", litert="float32")
def hybrid_groups(name, draw):
    inputs = Tensor([2, 4, 4, 6]), draw.weight([4, 2, 2, 3], 0, "int8"), draw.weight([4])
    inputs[1].scale[:] = 0.01
    return Layer(name, inputs, Tensor([]), "Conv2D", stride_h=1, stride_w=1)


@case("DEQUANTIZE/float16_weights", litert="float32")
def halves(name, draw):
    weight = Tensor([4, 6])
    widen = Layer(name, [draw.weight([4, 6], dtype="float16")], weight)
    return [Graph(widen, Layer("FULLY_CONNECTED", [Tensor([3, 6]), weight, None], Tensor([3, 4]), "FullyConnected"))]


@case("DENSIFY", litert="float32 int8")
def densify(name, draw):
    """Rows of blocks of 2 by 3, of which some are left out."""

    def vector(values):
        return table("Int32Vector", values=np.array(values, np.int32))

    kept = draw.random.random((3, 4)) < 0.6
    rows = {"array_segments": vector([0, *kept.sum(1).cumsum()]), "array_indices": vector(kept.nonzero()[1])}
    levels = [table("DimensionMetadata", dense_size=size) for size in (3, 2, 3)]
    levels.insert(1, table("DimensionMetadata", format=1, array_segments_type=1, array_indices_type=1, **rows))
    order = {"traversal_order": np.arange(4, dtype=np.int32), "block_map": np.arange(2, dtype=np.int32)}
    sparse = draw.weight([6 * kept.sum()])
    sparse.shape, sparse.extra = [6, 12], {"sparsity": table("SparsityParameters", dim_metadata=levels, **order)}
    dense = like(sparse)
    return [Graph(Layer(name, [sparse], dense), Layer("MAXIMUM", [like(dense), dense], like(dense)))]


@case("BATCH_MATMUL", micro="int8 int16", litert="float32")
def batch_matmul(name, draw, weights=None):
    (rows, depth, columns), flip_x, flip_y = draw.sizes(3, 2, 9), draw.flag(), draw.flag()
    lhs = draw.tensor([2, 3, *[rows, depth][:: 1 - 2 * flip_x]])
    rhs = draw.tensor([*draw.choice([], [3], [2, 1]), *[depth, columns][:: 1 - 2 * flip_y]])
    if weights:  # With two axes of batch, LiteRT's result is far from the product.
        lhs.shape, rhs = lhs.shape[1:], draw.weight(rhs.shape[-2:], None, weights)
    options = {"adj_x": flip_x, "adj_y": flip_y, "asymmetric_quantize_inputs": draw.flag()}
    return Layer(name, [lhs, rhs], draw.tensor([2, 3, rows, columns], 150), "BatchMatMul", **options)


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", micro="int8 int16", litert="float32")
def lstm(name, draw, weights=None, length=None):
    weight = partial(draw.weight, dtype=weights)
    (batch, steps, depth, units), is_time_major = draw.sizes(4, 2, 4), draw.flag()
    steps = length or steps
    leading = [steps, batch] if is_time_major else [batch, steps]
    data, hidden = draw.tensor([*leading, depth]), state(draw.tensor([batch, units], 2))
    cell = Tensor([batch, units], "int16", 2.0 ** draw.choice(-11, -12, -13)) if draw.is_quantized else like(hidden)
    weights = [weight([units, size]) for size in (depth, units) for _ in range(4)]
    biases = [draw.bias(units, data, each) for each in weights[:4]]
    peepholes, projection, norms = [None] * 3, [None] * 2, [None] * 4
    if not draw.is_quantized:
        peepholes = draw.choice(peepholes, [weight([units]) for _ in range(3)])
        projection = draw.choice(projection, [weight([units, units]), draw.weight([units])])
        norms = draw.choice(norms, [draw.weight([units]) for _ in range(4)])
        if draw.flag():
            weights[0] = weights[4] = biases[0] = peepholes[0] = norms[0] = None
    inputs = data, *weights, *peepholes, *biases, *projection, hidden, state(cell), *norms
    options = {"fused_activation_function": 4, "cell_clip": draw.choice(0, 1.5), "time_major": is_time_major}
    options["asymmetric_quantize_inputs"] = draw.flag()
    return Layer(name, inputs, like(hidden, [*leading, units]), "UnidirectionalSequenceLSTM", **options)


@case("LSTM", litert="float32")
def lstm_step(name, draw):
    weights, biases = [draw.weight([4, size]) for size in [3] * 4 + [4] * 4], [draw.weight([4]) for _ in range(4)]
    inputs = Tensor([2, 3]), *weights, *[None] * 3, *biases, None, None, state(Tensor([2, 4])), state(Tensor([2, 4]))
    return Layer(name, inputs, Tensor([2, 4]), "LSTM", fused_activation_function=4)


@case("BIDIRECTIONAL_SEQUENCE_LSTM", litert="float32")
def bidirectional_lstm(name, draw, length=5):
    forwards, backwards = (lstm_step(name, draw).inputs[1:] for _ in range(2))
    inputs = Tensor([length, 2, 3]), *forwards[:17], *backwards[:17], *forwards[17:], *backwards[17:], *[None] * 9
    outputs = [Tensor([]) for _ in range(draw.choice(1, 2))]
    options = {"fused_activation_function": 4, "merge_outputs": len(outputs) == 1}
    return Layer(name, inputs, outputs, "BidirectionalSequenceLSTM", **options)


@case("RNN UNIDIRECTIONAL_SEQUENCE_RNN", litert="float32")
def rnn(name, draw, weights=None, length=5):
    data, options = (Tensor([2, 3]), "RNN") if name == "RNN" else (Tensor([2, length, 3]), "SequenceRNN")
    inputs = data, *(draw.weight([4, size], None, weights) for size in (3, 4)), draw.weight([4]), state(Tensor([2, 4]))
    return Layer(name, inputs, Tensor([]), options, fused_activation_function=draw.choice(1, 4))


@case("SVDF", micro="int8 float32")
def svdf(name, draw, weights=None):
    batch, depth, units, rank, memory = draw.sizes(5, 2, 4)
    wide = draw.choice("int8", "int16") if draw.is_quantized else "float32"
    history, times = (
        draw.tensor([batch, units * rank * memory], 40, wide),
        draw.weight([units * rank, memory], None, weights or wide),
    )
    features = draw.weight([units * rank, depth], None, weights)
    inputs = draw.tensor([batch, depth]), features, times, draw.bias(units, history, times)
    output = draw.tensor([batch, units], 60)
    return Layer(name, [*inputs, state(history)], output, "SVDF", rank=rank, fused_activation_function=1)


for _name, _make in {
    "BATCH_MATMUL": batch_matmul,
    "CONV_2D": conv2d,
    "DEPTHWISE_CONV_2D": depthwise,
    "FULLY_CONNECTED": fully_connected,
    "RNN": rnn,
    "SVDF": svdf,
    "TRANSPOSE_CONV": transpose_conv,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lstm,
}.items():
    case(f"{_name}/int8_weights", litert="float32")(partial(_make, weights="int8"))
    if _name not in ("BATCH_MATMUL", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        case(f"{_name}/uint8_weights", litert="float32")(partial(_make, weights="uint8"))
case("FULLY_CONNECTED/int2_weights", litert="float32")(partial(fully_connected, weights="int2"))
case("CONV_2D/int4_weights", micro="int8", litert="float32")(partial(conv2d, weights="int4"))


# Elementwise operators


@case("ADD SUB MUL", micro="int8 int16", litert="float32 uint8 int32")
@case("DIV", micro="int8 int32", litert="float32")
def arithmetic(name, draw):
    (left, right), shape = draw.broadcasting()
    lhs, rhs = draw.tensor(left), draw.tensor(right)
    if name == "DIV" and draw.dtype != "float32":
        # With a tiny quotient, TFLite Micro shifts by more than 31 bits, which C++ leaves undefined.
        lhs.zero_point, lhs.within = 0, draw.choice((16, 127), (-128, -16))
        rhs.zero_point, rhs.within = 0, draw.choice((1, 60), (-60, -1))
    return Layer(name, [lhs, rhs], draw.tensor(shape, 20), name.title(), **draw.activation())


@case("SQUARED_DIFFERENCE", micro="int8 int16", litert="float32")
def squared_difference(name, draw):
    shapes, shape = draw.broadcasting()
    return Layer(name, map(draw.tensor, shapes), draw.tensor(shape, 100))


@case("MAXIMUM MINIMUM", micro="int8 int16 int32", litert="float32 uint8")
@case("FLOOR_DIV FLOOR_MOD POW ATAN2", litert="float32")
@case("LOGICAL_AND LOGICAL_OR", micro="bool")
@case("BITWISE_XOR RIGHT_SHIFT FLOOR_DIV FLOOR_MOD", litert="int32")
def binary(name, draw):
    (left, right), shape = draw.broadcasting()
    lhs = draw.tensor(left if name != "ATAN2" else shape, within=(0.1, 3) if name == "POW" else None)
    rhs = like(lhs, right if name != "ATAN2" else shape)
    rhs.within = (1, 40) if draw.dtype == "int32" else None
    return Layer(name, [lhs, rhs], like(lhs, shape))


@case("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", micro="int8 int32", litert="float32")
@case("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", litert="int16")
def comparison(name, draw):
    shapes, shape = draw.broadcasting()
    return Layer(name, [draw.tensor(each, within=(-20, 20)) for each in shapes], Tensor(shape, "bool"))


@case("ADD_N", micro="int8", litert="float32")
def add_n(name, draw):
    first = draw.tensor([5, 40])
    return Layer(name, [first, like(first), like(first)], draw.tensor([5, 40], 30))


@case("PRELU", micro="int8 int16", litert="float32 uint8")
def prelu(name, draw):
    alpha = draw.weight(draw.choice([7], [1, 1, 7], [6, 1, 7]))
    return Layer(name, [draw.tensor([2, 6, 5, 7]), alpha], draw.tensor([2, 6, 5, 7]))


@case("SELECT_V2", micro="int8 int16", litert="float32")
@case("SELECT", litert="float32")
def select(name, draw):
    value = draw.tensor([4, 5])
    return Layer(name, [Tensor([4] if name == "SELECT" else [5], "bool"), value, like(value)], like(value))


@case("ABS RELU", micro="int8 int16", litert="float32")
@case("ELU HARD_SWISH", micro="int8", litert="float32")
@case("HARD_SWISH RELU RELU6", litert="uint8")
@case("EXP", litert="float32 int8 int16")
@case("RELU_N1_TO_1 RELU_0_TO_1", litert="float32 int8")
@case("CEIL COS FLOOR NEG ROUND SIGN SIN SQUARE ZEROS_LIKE", litert="float32")
@case("LOGICAL_NOT", micro="bool")
def unary(name, draw):
    return Layer(name, [draw.tensor([4, 300])], draw.tensor([4, 300]))


@case("RELU6", micro="int8 int16", litert="float32")
def relu6(name, draw):
    data = draw.tensor([4, 300], 20)
    return Layer(name, [data], like(data))


@case("RSQRT", micro="int8 int16", litert="float32")
@case("LOG SQRT", litert="float32 int8 int16")
def of_positive(name, draw):
    data = draw.tensor([4, 300])
    data.within = (data.zero_point + 1, np.iinfo(draw.dtype).max) if draw.is_quantized else (0.01, 9)
    return Layer(name, [data], draw.tensor([4, 300]))


@case("GELU", litert="float32 int8")
def gelu(name, draw):
    return Layer(name, [draw.tensor([4, 300])], draw.tensor([4, 300]), "Gelu", approximate=draw.flag())


@case("LEAKY_RELU", micro="int8 int16", litert="float32 uint8")
def leaky_relu(name, draw):
    return Layer(name, [draw.tensor([4, 300])], draw.tensor([4, 300]), "LeakyRelu", alpha=draw.random.uniform(0, 1.5))


@case("LOGISTIC TANH", micro="int8 int16", litert="float32 uint8")
def squashing(name, draw):
    data = draw.tensor([4, 300], draw.choice(2, 16, 60))
    if draw.dtype == "int16":
        data.scale = draw.choice(data.scale, data.scale, 2**-12, 2**-11, 2**-13)
    return Layer(name, [data], draw.fixed([4, 300], -(name == "TANH"), 1))


@case("SOFTMAX", micro="int8 int16", litert="float32 uint8")
def softmax(name, draw):
    shape = [3, 8, draw.choice(2, 10, 100)]
    data, output = draw.tensor(shape, draw.choice(2, 16, 60)), draw.fixed(shape, 0, 1)
    if draw.dtype == "int8" and draw.flag():
        output = Tensor(shape, "int16", 2**-16, -32768)
    return Layer(name, [data], output, "Softmax", beta=draw.choice(1.0, 1.0, 0.7))


@case("LOG_SOFTMAX", micro="int8", litert="float32 uint8")
def log_softmax(name, draw):
    return Layer(name, [draw.tensor([30, 9], draw.choice(4, 16, 60))], draw.fixed([30, 9], -255 / 16, 1 / 16))


@case("QUANTIZE", micro="float32 int8 uint8 int16 int32")
def quantize(name, draw):
    targets = {"int8": ("int8", "uint8", "int16", "int32"), "uint8": ("int8",), "int16": ("int8", "int16", "int32")}
    data, dtype = draw.tensor([4, 300]), draw.choice(*targets.get(draw.dtype, ("int8", "int16")))
    output = draw.tensor([4, 300], dtype=dtype)
    for each in (data, output):
        each.scale = draw.random.uniform(1e-4, 1e-3) if each.dtype == "int32" else each.scale
    return Layer(name, [data], output)


@case("DEQUANTIZE", micro="int8 uint8 int16")
def dequantize(name, draw):
    return Layer(name, [draw.tensor([4, 300])], Tensor([4, 300]))


@case("CAST", litert="float32 int32 int8 bool")
def cast(name, draw):
    return Layer(name, [Tensor([4, 30], draw.dtype)], Tensor([4, 30], draw.choice("float32", "int32", "int16", "bool")))


@case("BITCAST", litert="float32")
def bitcast(name, draw):
    return Layer(name, [Tensor([4, 3])], Tensor([4, 3], "int32"))


@case("BITCAST/widths", litert="int32")
def bitcast_to_another_width(name, draw):
    wide, narrow = Tensor([3], "int32"), draw.choice(Tensor([3, 4], "uint8"), Tensor([3, 2], "int16"))
    layers = Layer(name, [wide], narrow), Layer(name, [like(narrow)], like(wide))
    return [Graph(*layers, outputs=[layer.outputs[0] for layer in layers])]


@case("FAKE_QUANT", litert="float32")
def fake_quant(name, draw):
    return Layer(name, [Tensor([90])], Tensor([90]), "FakeQuant", min=-1.3, max=2.1, num_bits=draw.choice(4, 8))


# Pools, reductions and resizing


@case("AVERAGE_POOL_2D MAX_POOL_2D", micro="int8 int16", litert="float32 uint8")
@case("L2_POOL_2D", micro="float32")
def pool(name, draw):
    window = draw.sizes(2, 1, 4)
    options, lengths, results = _window(draw, window, dilated=False)
    data = draw.tensor([2, *lengths, 5])
    options |= {"filter_height": window[0], "filter_width": window[1]}
    return Layer(name, [data], like(data, [2, *results, 5]), "Pool2D", **options)


@case("MEAN SUM", micro="int8 int16", litert="float32")
@case("MEAN", litert="uint8")
@case("REDUCE_MAX REDUCE_MIN", micro="int8", litert="float32")
@case("REDUCE_PROD", litert="float32")
@case("SUM", litert="uint8")
@case("REDUCE_ALL REDUCE_ANY", litert="bool")
def reduction(name, draw):
    data, axes, keeps = draw.tensor([*draw.sizes(3, 1, 7), 9]), draw.choice([1, 2], [-1], [0, 2], [2, 1]), draw.flag()
    shape = np.empty(data.shape, bool).any(tuple(axes), keepdims=keeps).shape
    output = like(data, shape) if "REDUCE" in name or draw.flag() else draw.tensor(shape, 50 if name == "SUM" else 4)
    return Layer(name, [data, constant(axes)], output, "Reducer", keep_dims=keeps)


@case("ARG_MAX ARG_MIN", micro="int8", litert="float32")
def position(name, draw):
    inputs = draw.tensor([4, 30, 5], within=(0, 9)), constant([draw.choice(1, -2)])
    return Layer(name, inputs, Tensor([4, 5], "int32"), name.title().replace("_", ""), output_type=2)


@case("CUMSUM", micro="int8", litert="float32")
def cumsum(name, draw):
    inputs = draw.tensor([4, 6, 5]), constant(draw.choice(0, 1, -1))
    return Layer(name, inputs, draw.tensor([4, 6, 5], 50), "Cumsum", exclusive=draw.flag(), reverse=draw.flag())


@case("TOPK_V2", litert="float32 int8")
def top_k(name, draw):
    data = draw.tensor([4, 30], within=(0, 20))
    return Layer(name, [data, constant(7)], [like(data, []), Tensor([], "int32")])


@case("UNIQUE", litert="int32")
def unique(name, draw):
    outputs = Tensor([], "int32"), Tensor([], "int32")
    return Layer(name, [Tensor([20], "int32", within=(-5, 5))], outputs, "Unique", idx_out_type=2)


@case("BUCKETIZE", litert="float32 int32")
def bucketize(name, draw):
    data = draw.tensor([4, 9], within=(-3, 3))
    return Layer(name, [data], Tensor([], "int32"), "Bucketize", boundaries=np.float32([-1, 0.5, 2]))


@case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", litert="float32")
def suppression(name, draw):
    settings = constant(draw.choice(4, 40)), *(constant(each, "float32") for each in (0.2, -1, 0))
    inputs, scores = [Tensor([30, 4]), Tensor([30]), *settings], [Tensor([])] * name.endswith("5")
    return Layer(name, inputs[: 5 + len(scores)], [Tensor([], "int32"), *scores, Tensor([], "int32")])


@case("TFLite_Detection_PostProcess/fast", detector="float32 uint8")
def detection(name, draw, **options):
    """Scores are coarse, so that many are equal."""
    count, classes = draw.choice(6, 60), 4
    offsets, anchors = draw.tensor([1, count, draw.choice(4, 6)]), draw.tensor([count, 4], 0.5, within=(0.2, 0.6))
    scores = stored = Tensor([1, count, classes + draw.flag()], "uint8", 1 / 16, within=(0, 16))
    if draw.is_quantized:
        anchors.zero_point, anchors.within = 0, (90, 255)
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": classes} | options
    options |= {"nms_score_threshold": draw.choice(0.0, 0.75), "nms_iou_threshold": draw.choice(0.1, 0.5)}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    widen = [] if draw.is_quantized else [Layer("DEQUANTIZE", [stored], scores := Tensor(stored.shape))]
    outputs = [Tensor([]) for _ in range(4)]
    return [Graph(*widen, Layer(name, [offsets, scores, draw.filled(anchors)], outputs, **options))]


@case("TFLite_Detection_PostProcess/regular", detector="float32 uint8")
def regular_detection(name, draw):
    limits = {"detections_per_class": draw.choice(2, 3, 100), "max_classes_per_detection": draw.choice(1, 2)}
    return detection(name, draw, use_regular_nms=True, **limits)


@case("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM", litert="float32 int32")
def unsorted_segments(name, draw):
    data = draw.tensor([6, 3], within=(-4, 4))
    return Layer(name, [data, Tensor([6], "int32", within=(-1, 3)), constant(4)], like(data, []))


@case("L2_NORMALIZATION", micro="int8", litert="float32 uint8")
def l2_normalization(name, draw):
    shape = [30, draw.choice(1, 3, 60)]
    return Layer(name, [draw.tensor(shape)], draw.fixed(shape, -1, 1), "L2Norm")


@case("LOCAL_RESPONSE_NORMALIZATION", optimized="float32")
def local_response(name, draw):
    """LiteRT's reference kernel leaves the last neighbour out."""
    options = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
    return Layer(name, [Tensor([2, 3, 3, 8])], Tensor([]), "LocalResponseNormalization", **options)


@case("RESIZE_BILINEAR", micro="int8", litert="float32 uint8 int16")
@case("RESIZE_NEAREST_NEIGHBOR", micro="int8 int16", litert="float32")
def resize(name, draw):
    data, size = draw.tensor([2, *draw.sizes(2, 1, 12), 3]), draw.sizes(2, 1, 25)
    options = draw.choice({}, {"align_corners": True}, {"half_pixel_centers": True})
    return Layer(name, [data, constant(size)], like(data, [2, *size, 3]), name.title().replace("_", ""), **options)


@case("AVERAGE_POOL_2D/unscaled", litert="int8 uint8")
@case("RESIZE_BILINEAR/unscaled", litert="int8 uint8")
def unscaled(name, draw):
    layer = (pool if "POOL" in name else resize)(name, draw)
    layer.inputs[0].scale = layer.outputs[0].scale = None
    layer.options.fields.pop("fused_activation_function", None)
    return layer


@case("RFFT2D", litert="float32")
def spectrum(name, draw):
    parts, outputs = Tensor([], "complex64"), [Tensor([]) for _ in range(3)]
    layers = [Layer(each, [parts], output) for each, output in zip(("REAL", "IMAG", "COMPLEX_ABS"), outputs)]
    transform = Layer(name, [Tensor([2, 3, 20]), constant([draw.choice(1, 4), draw.choice(16, 32)])], parts)
    return [Graph(transform, *layers, outputs=outputs)]


# Operators that move elements: the input's shape, further inputs, the output's shape, and the options.

_MOVES = {
    "BATCH_TO_SPACE_ND": ([12, 3, 2, 2], [[2, 3], [[1, 0], [0, 2]]], [2, 5, 4, 2]),
    "BROADCAST_TO": ([3, 1], [[2, 3, 4]], [2, 3, 4]),
    "DEPTH_TO_SPACE": ([2, 2, 3, 8], [], [2, 4, 6, 2], "DepthToSpace", {"block_size": 2}),
    "EXPAND_DIMS": ([2, 3], [[-2]], [2, 1, 3]),
    "GATHER": ([2, 5, 3], [[[4, 0], [1, 1]]], [2, 2, 2, 3], "Gather", {"axis": 1}),
    "GATHER/batch": ([2, 5, 3], [[[4, 0], [1, 1]]], [2, 2, 3], "Gather", {"axis": 1, "batch_dims": 1}),
    "GATHER_ND": ([2, 5, 3], [[[1, 4], [0, 2], [1, 0]]], [3, 3]),
    "MIRROR_PAD/reflect": ([3, 4], [[[1, 2], [3, 0]]], [6, 7], "MirrorPad", {"mode": 0}),
    "MIRROR_PAD/symmetric": ([3, 4], [[[1, 3], [2, 0]]], [7, 6], "MirrorPad", {"mode": 1}),
    "PAD": ([1, 3, 4, 2], [[[0, 0], [1, 2], [3, 0], [0, 1]]], [1, 6, 7, 3]),
    "RESHAPE": ([2, 3, 4], [[4, -1]], [4, 6]),
    "RESHAPE/option": ([2, 3, 4], [], [4, 6], "Reshape", {"new_shape": np.int32([-1, 6])}),
    "REVERSE_V2": ([2, 3, 4], [[1, 2]], [2, 3, 4]),
    "SLICE": ([4, 5, 6], [[1, 0, 2], [2, -1, 3]], [2, 5, 3]),
    "SPACE_TO_BATCH_ND": ([2, 6, 6, 2], [[2, 3], [[0, 0], [0, 0]]], [12, 3, 2, 2]),
    "SPACE_TO_DEPTH": ([2, 4, 6, 2], [], [2, 2, 3, 8], "SpaceToDepth", {"block_size": 2}),
    "SQUEEZE": ([1, 3, 1, 2], [], [1, 3, 2], "Squeeze", {"squeeze_dims": np.int32([2])}),
    "TRANSPOSE": ([2, 3, 4], [[2, 0, 1]], [4, 2, 3]),
}
_MOVES_OF_LITERT = {
    "MATRIX_DIAG": ([2, 3], [], []),
    "REVERSE_SEQUENCE": ([2, 4, 3], [[3, 2]], [], "ReverseSequence", {"seq_dim": 1, "batch_dim": 0}),
    "SEGMENT_SUM": ([4, 3], [[0, 0, 1, 1]], []),
    "SPACE_TO_BATCH_ND/padded": ([2, 5, 4, 2], [[2, 3], [[1, 0], [0, 2]]], []),
    "TILE": ([2, 3], [[3, 2]], []),
}


def _move(row, name, draw):
    shape, others, result, options, fields = (*row, None, {})[:5]
    data = draw.tensor(shape)
    return Layer(name, [data, *map(constant, others)], like(data, result), options, **fields)


for _name, _row in (_MOVES | _MOVES_OF_LITERT).items():
    case(_name, "int8" * (_name in _MOVES), "float32")(partial(_move, _row))
case("SPACE_TO_BATCH_ND/padded", litert="int8")(partial(_move, _MOVES_OF_LITERT["SPACE_TO_BATCH_ND/padded"]))


@case("STRIDED_SLICE", micro="int8", litert="float32")
def strided_slice(name, draw):
    subscript, masks, data = [], dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask"), 0), draw.tensor([5] * 3)
    begin, end, strides = draw.sizes(3, -5, 1), draw.sizes(3, 5, 7), draw.sizes(3, 1, 2)
    for axis in range(3):
        kind = draw.choice("forwards", "backwards", *masks)
        masks |= {kind: masks[kind] | 1 << axis} if kind in masks else {}
        if kind == "backwards":
            begin[axis], end[axis], strides[axis] = end[axis], draw.choice(0, -7), -strides[axis]
        strides[axis] = 1 if kind == "shrink_axis_mask" else strides[axis]
        bounds = slice(None if kind == "begin_mask" else begin[axis], end[axis], strides[axis])
        subscript.append(begin[axis] if kind == "shrink_axis_mask" else bounds)
    output = like(data, np.empty(data.shape)[tuple(subscript)].shape)
    return Layer(name, [data, *map(constant, (begin, end, strides))], output, "StridedSlice", **masks)


@case("STRIDED_SLICE/ellipsis", litert="float32")
def ellipsis(name, draw):
    inputs = Tensor([3, 4, 5, 6]), constant([1, 0, 0, 1]), constant([3, 0, 0, 5]), constant([1, 1, 1, 2])
    return Layer(name, inputs, Tensor([]), "StridedSlice", ellipsis_mask=2, new_axis_mask=4)


@case("STRIDED_SLICE/computed SLICE/computed", litert="float32")
def computed_slice(name, draw):
    bounds = Tensor([2], "int32", within=(0, 2)), Tensor([2], "int32", within=(3, 4))
    output = Tensor([1, 1], extra={"shape_signature": np.int32([-1, -1])})
    if name == "SLICE":
        return Layer(name, [Tensor([6, 7]), *bounds], output)
    return Layer(name, [Tensor([6, 7]), *bounds, constant([1, 2])], output, "StridedSlice")


@case("CONCATENATION", micro="int8 int16", litert="float32 uint8")
def concatenation(name, draw):
    first = draw.tensor([2, 3, 40])
    second = draw.tensor([2, 5, 40]) if draw.dtype == "uint8" else like(first, [2, 5, 40])
    return Layer(name, [first, second], like(first, [2, 8, 40]), "Concatenation", axis=draw.choice(1, -2))


@case("PACK", micro="int8", litert="float32")
def pack(name, draw):
    first = draw.tensor([3, 4])
    return Layer(name, [first, like(first)], like(first, [3, 2, 4]), "Pack", values_count=2, axis=draw.choice(1, -2))


@case("UNPACK SPLIT SPLIT_V", micro="int8", litert="float32")
def split(name, draw):
    data, axis = draw.tensor([3, 2 if name == "UNPACK" else 6, 4]), draw.choice(1, -2)
    if name == "UNPACK":
        return Layer(name, [data], [like(data, [3, 4]) for _ in range(2)], "Unpack", num=2, axis=axis)
    if name == "SPLIT":
        return Layer(name, [constant(axis), data], [like(data, [3, 3, 4]) for _ in range(2)], "Split", num_splits=2)
    outputs = [like(data, [3, size, 4]) for size in (1, 5)]
    return Layer(name, [data, constant([1, -1]), constant(axis)], outputs, "SplitV", num_splits=2)


@case("PADV2", micro="int8", litert="float32")
def pad_with(name, draw):
    data = draw.tensor([3, 4])
    return Layer(name, [data, constant([[1, 0], [2, 1]]), draw.filled(like(data, [1]))], like(data, [4, 7]))


@case("DYNAMIC_UPDATE_SLICE", micro="int8", litert="float32")
def update_slice(name, draw):
    data = draw.tensor([4, 5, 3])
    return Layer(name, [data, like(data, [2, 3, 3]), Tensor([3], "int32", within=(-1, 4))], like(data))


@case("EMBEDDING_LOOKUP", micro="int8", litert="float32")
def embedding(name, draw):
    rows = draw.weight([6, 4], dtype=draw.choice("int8", draw.dtype))
    return Layer(name, [Tensor([5], "int32", within=(0, 5)), rows], draw.choice(Tensor([5, 4]), like(rows, [5, 4])))


@case("EMBEDDING_LOOKUP/narrow", litert="float32")
def narrow_embedding(name, draw):
    rows = draw.weight([6, 4], 0, draw.choice("int2", "int4"))
    return Layer(name, [Tensor([5], "int32", within=(0, 5)), rows], Tensor([5, 4], draw.choice("float32", "float16")))


@case("EMBEDDING_LOOKUP/uint8_weights", litert="float32")
def unsigned_embedding(name, draw):
    rows = draw.weight([6, 4], dtype="uint8")
    return Layer(name, [Tensor([5], "int32", within=(0, 5)), rows], Tensor([5, 4]))


@case("FILL ONE_HOT RANGE SCATTER_ND SPARSE_TO_DENSE MATRIX_SET_DIAG", litert="float32")
def creation(name, draw):
    indices = Tensor([4, 2], "int32", within=(0, 2))
    inputs, *options = {
        "FILL": [(constant([2, 3]), Tensor([]))],
        "ONE_HOT": [(indices, constant(3), Tensor([]), Tensor([])), "OneHot"],
        "RANGE": [(constant(1, "float32"), Tensor([], within=(4, 9)), constant(0.7, "float32"))],
        "SCATTER_ND": [(indices, Tensor([4, 5]), constant([3, 3, 5]))],
        "SPARSE_TO_DENSE": [(constant([[0, 1], [2, 0]]), constant([3, 2]), Tensor([2]), Tensor([])), "SparseToDense"],
        "MATRIX_SET_DIAG": [(Tensor([2, 3, 3]), Tensor([2, 3]))],
    }[name]
    return Layer(name, inputs, Tensor([]), *options)


@case("SHAPE RANK WHERE BROADCAST_ARGS", litert="int32")
def sizes(name, draw):
    if name == "BROADCAST_ARGS":
        return Layer(name, [constant([3, 1, 5]), Tensor([2], "int32", within=(5, 5))], Tensor([], "int32"))
    output = Tensor([], "int64" if name == "WHERE" else "int32")
    return Layer(name, [Tensor([3, 4], "bool")], output, *["Shape"] * (name == "SHAPE"), out_type=2)


# Control flow and variables


def _doubling(name):
    data = Tensor([2, 3])
    return Graph(Layer(name, [data, data], like(data), name.title()))


@case("IF", micro="float32")
def branch(name, draw):
    options = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    layer = Layer(name, [Tensor([1], "bool"), Tensor([2, 3])], Tensor([2, 3]), "If", **options)
    return [Graph(layer), _doubling("ADD"), _doubling("MUL")]


@case("STABLEHLO_COMPOSITE", litert="float32")
def composite(name, draw):
    options = {"decomposition_subgraph_index": 1, "name": "square", "composite_attributes": np.zeros(1, np.uint8)}
    layer = Layer(name, [Tensor([2, 3])], Tensor([2, 3]), "StableHLOComposite", **options)
    return [Graph(layer), _doubling("MUL")]


@case("WHILE", micro="float32")
def loop(name, draw):
    def carried():
        return [Tensor([1], "int32", within=(0, 6)), Tensor([2, 3])]

    tested, before, after = carried(), carried(), carried()
    condition = Graph(Layer("LESS", [tested[0], constant([5])], Tensor([1], "bool")), inputs=tested)
    count = Layer("ADD", [before[0], constant([1])], after[0], "Add")
    body = Graph(count, Layer("MUL", [before[1], draw.weight([3])], after[1], "Mul"), outputs=after)
    layer = Layer(name, carried(), carried(), "While", cond_subgraph_index=1, body_subgraph_index=2)
    return [Graph(layer), condition, body]


@case("WHILE/tensor_list", litert="float32")
def loop_with_list(name, draw, length=5):
    """An RNN as the converter writes it. A row is set by joining the list's head, the row and the list's tail."""

    def carried():
        return [Tensor([], "int32"), Tensor([length, 1, 4]), Tensor([1, 4]), Tensor([length, 1, 4])]

    def add(name, *inputs, like=(1, 4), dtype="float32", options=None):
        output = example([1] * len(like), like, dtype) if -1 in like else Tensor(like, dtype)
        layers.append(Layer(name, inputs, output, options))
        return output

    def bounds(first, rest):
        vector = add("RESHAPE", first, constant([1]), like=[1], dtype="int32")
        return add("CONCATENATION", vector, constant([rest] * 2), like=[3], dtype="int32", options="Concatenation")

    layers, tested, before = [], carried(), carried()
    turn, rows, hidden, sequence = before
    mixed = add("FULLY_CONNECTED", hidden, draw.weight([4, 4]), None, options="FullyConnected")
    hidden = add("TANH", add("ADD", mixed, add("GATHER", sequence, turn, options="Gather"), options="Add"))
    following = add("ADD", turn, constant(1), like=[], dtype="int32", options="Add")
    head = add("SLICE", rows, constant([0] * 3), bounds(turn, -1), like=[-1] * 3)
    tail = add("SLICE", rows, bounds(following, 0), constant([-1] * 3), like=[-1, 1, 4])
    row = add("RESHAPE", hidden, constant([1, 1, 4]), like=[1, 1, 4])
    rows = add("CONCATENATION", head, row, tail, like=rows.shape, options="Concatenation")
    body = Graph(*layers, inputs=before, outputs=[following, rows, hidden, sequence])
    condition = Graph(Layer("LESS", [tested[0], constant(length)], Tensor([], "bool")), inputs=tested)
    first = constant(0), constant(np.zeros(rows.shape), "float32"), draw.weight([1, 4]), Tensor(rows.shape)
    layer = Layer(name, first, carried(), "While", cond_subgraph_index=1, body_subgraph_index=2)
    return [Graph(layer, outputs=layer.outputs[1:3]), condition, body]


@case("ASSIGN_VARIABLE", micro="int8 float32")
def running_total(name, draw):
    def handle():
        return Layer("VAR_HANDLE", [], Tensor([], "resource"), "VarHandle", container="", shared_name="total")

    first, again, old = handle(), handle(), draw.tensor([2, 3], 30)
    start = Graph(first, Layer(name, [*first.outputs, draw.filled(like(old))], []))
    new = like(old)
    layers = (
        Layer("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=1),
        again,
        Layer("READ_VARIABLE", again.outputs, old),
        Layer("ADD", [old, draw.tensor([2, 3])], new, "Add"),
        Layer(name, [*again.outputs, new], []),
    )
    return [Graph(*layers, outputs=[new]), start]
