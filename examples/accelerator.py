"""A toolchain for a small accelerator, end to end: read, simplify, match, split off, simulate, and run as firmware.

The accelerator, "npu", has two instructions: a 3x3 convolution of stride 1 with a bias and an optional ReLU, and an
addition with a ReLU. It keeps weights as 8-bit integers, so its results differ a little from the reference.

    python examples/accelerator.py [-o partitioned.relay]
    relay compile partitioned.relay --plugin examples/accelerator.py --target cortex-m4 -o firmware
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import relay
from relay import transform
from relay.dataflow_pattern import DFPatternCallback, is_constant, is_op, wildcard

MODEL = """
def @main(%image: Tensor[(1, 3, 16, 16), float32], %w1, %b1, %w2, %gamma, %beta, %mean, %variance, %w3, %b3, %w4) {
  %0 = nn.conv2d(%image, %w1, channels=8, kernel_size=[3, 3], padding=[1, 1, 1, 1]);
  %1 = nn.relu(nn.bias_add(%0, %b1));
  %2 = nn.conv2d(%1, %w2, channels=8, kernel_size=[3, 3], padding=[1, 1, 1, 1]);
  %3 = nn.batch_norm(%2, %gamma, %beta, %mean, %variance).0;
  %4 = nn.relu(add(%3, %1));
  %5 = nn.conv2d(%4, %w3, channels=16, kernel_size=[3, 3], padding=[1, 1, 1, 1], strides=[2, 2]);
  %6 = nn.relu(nn.bias_add(%5, %b3));
  %7 = nn.batch_flatten(nn.global_avg_pool2d(%6));
  nn.softmax(nn.dense(%7, %w4, units=10))
}
"""


# 1. Simplify. Batch norm becomes a scale and a shift, and these callbacks fold both into what the accelerator has.


class FoldScale(DFPatternCallback):
    """conv2d(x, w) * s  ->  conv2d(x, w * s), for one s per channel."""

    def __init__(self):
        super().__init__(require_type=True)
        self.conv, self.scale = is_op("nn.conv2d")(wildcard(), is_constant()), is_constant()
        self.pattern = self.conv.has_attr({"data_layout": "NCHW", "kernel_layout": "OIHW"}) * self.scale

    def callback(self, pre, post, node_map):
        (conv,), (scale,) = node_map[self.conv], node_map[self.scale]
        data, weight = conv.args
        if scale.data.shape != (weight.data.shape[0], 1, 1):
            return post
        return relay.Call(conv.op, [data, relay.const(weight.data.numpy() * scale.data.numpy()[:, None])], conv.attrs)


class ShiftToBias(DFPatternCallback):
    """conv2d(x, w) + b  ->  bias_add(conv2d(x, w), b), for one b per channel."""

    def __init__(self):
        super().__init__(require_type=True)
        self.conv, self.shift = is_op("nn.conv2d")(None).has_attr({"data_layout": "NCHW"}), is_constant()
        self.pattern = self.conv + self.shift

    def callback(self, pre, post, node_map):
        (conv,), (shift,) = node_map[self.conv], node_map[self.shift]
        if shift.data.shape != (conv.checked_type.shape[1], 1, 1):
            return post
        return relay.nn.bias_add(conv, relay.const(shift.data.numpy().ravel()))


@transform.function_pass(opt_level=0)
def fold_into_convolutions(function, mod, ctx):
    return relay.dataflow_pattern.rewrite([FoldScale(), ShiftToBias()], function, mod)


# 2. Say what the accelerator runs.

SUPPORTED = {"kernel_size": [3, 3], "strides": [1, 1], "padding": [1] * 4, "dilation": [1, 1], "groups": 1}
LAYOUTS = {"data_layout": "NCHW", "kernel_layout": "OIHW"}
CONV = is_op("nn.conv2d")(wildcard(), is_constant()).has_attr(SUPPORTED | LAYOUTS).has_dtype("float32")
CONV_BIAS = is_op("nn.bias_add")(CONV, is_constant()).has_attr({"axis": 1})


@relay.op.contrib.register_pattern_table("npu")
def pattern_table():
    def has_equal_shapes(relu):
        left, right = relu.args[0].args
        return left.checked_type == right.checked_type

    return [
        ("npu.conv", CONV_BIAS.optional(is_op("nn.relu")), lambda conv: conv.checked_type.shape[0] == 1),
        ("npu.add_relu", is_op("nn.relu")(wildcard() + wildcard()), has_equal_shapes),
    ]


def partition(mod):
    simplify = [transform.SimplifyInference(), transform.FoldConstant(), fold_into_convolutions]
    split = [
        transform.MergeComposite(relay.op.contrib.get_pattern_table("npu")),
        transform.AnnotateTarget("npu", include_non_call_ops=False),
        transform.MergeCompilerRegions(),
        transform.PartitionGraph(),
    ]
    return transform.Sequential([*simplify, *split])(mod)


# 3. Generate its code, and simulate that.


def generate(region):
    """A region as instructions `(target, name, operands, settings)`, and the registers that hold its results."""
    registers = {param: number for number, param in enumerate(region.params)}
    code = []

    def emit(node):
        if isinstance(node, relay.Constant):
            registers[node] = node
        elif isinstance(node, relay.Call) and isinstance(node.op, relay.Function):
            name = node.op.attrs["Composite"].removeprefix("npu.")
            settings = conv_settings(node.op.body) if name == "conv" else {}
            registers[node] = len(region.params) + len(code)
            code.append((registers[node], name, [registers[arg] for arg in node.args], settings))

    relay.analysis.post_order_visit(region.body, emit)
    results = region.body.fields if isinstance(region.body, relay.Tuple) else [region.body]
    return code, [registers[result] for result in results]


def conv_settings(body):
    has_relu = body.op.name == "nn.relu"
    conv, bias = (body.args[0] if has_relu else body).args
    weight = conv.args[1].data.numpy()
    step = np.maximum(np.abs(weight).max(axis=(1, 2, 3)), 1e-30) / 127
    quantized = np.round(weight / step[:, None, None, None]).astype("int8")
    return {"weight": quantized, "step": step, "bias": bias.data.numpy(), "has_relu": has_relu}


def conv(data, *, weight, step, bias, has_relu):
    windows = sliding_window_view(np.pad(data, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))
    result = np.einsum("nchwij,ocij->nohw", windows, weight) * step[:, None, None] + bias[:, None, None]
    return np.maximum(result, 0) if has_relu else result


INSTRUCTIONS = {"conv": conv, "add_relu": lambda left, right: np.maximum(left + right, 0)}


@relay.register_compiler("npu")
def simulate(region, *inputs):
    code, results = generate(region)
    memory = dict(enumerate(inputs))
    for target, name, operands, settings in code:
        values = [each.data.numpy() if isinstance(each, relay.Constant) else memory[each] for each in operands]
        memory[target] = INSTRUCTIONS[name](*values, **settings)
    return tuple(memory[each] for each in results) if len(results) > 1 else memory[results[0]]


# 4. Generate its C. A real driver would program the accelerator where these kernels compute.

KERNELS = """#include <stdint.h>

static inline void npu_conv(const float *data, float *out, int channels, int filters, int height, int width,
                            const int8_t *weight, const float *step, const float *bias, int has_relu) {
    for (int o = 0; o < filters; o++)
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++) {
                float sum = 0;
                for (int k = 0; k < channels * 9; k++) {
                    const int row = y + k / 3 % 3 - 1, column = x + k % 3 - 1;
                    if (row >= 0 && row < height && column >= 0 && column < width)
                        sum += data[(k / 9 * height + row) * width + column] * weight[o * channels * 9 + k];
                }
                sum = sum * step[o] + bias[o];
                *out++ = has_relu && sum < 0 ? 0 : sum;
            }
}

static inline void npu_add_relu(const float *left, const float *right, float *out, int count) {
    for (int i = 0; i < count; i++) out[i] = left[i] + right[i] < 0 ? 0 : left[i] + right[i];
}
"""


@relay.register_c_generator("npu")
def generate_c(region):
    code, results = generate(region)
    shapes, tables, calls = [param.checked_type.shape for param in region.params], [], []

    def declare(array):
        c_type = "int8_t" if array.dtype == np.int8 else "float"
        tables.append(f"static const {c_type} t{len(tables)}[] = {{{', '.join(map(str, array.ravel()))}}};")
        return f"t{len(tables) - 1}"

    for target, name, operands, settings in code:
        shape = next(shapes[each] for each in operands if isinstance(each, int))
        sizes = [np.prod(shape)]
        if name == "conv":
            arrays = [declare(settings[key]) for key in ("weight", "step", "bias")]
            sizes = [shape[1], len(settings["bias"]), *shape[2:], *arrays, int(settings["has_relu"])]
            shape = (1, len(settings["bias"]), *shape[2:])
        shapes.append(shape)
        if target not in results:
            tables.append(f"static float r{target}[{np.prod(shape)}]; /* in the accelerator's own memory */")
        sources = [f"r{each}" if isinstance(each, int) else declare(each.data.numpy()) for each in operands]
        calls.append(f"    npu_{name}({', '.join(map(str, [*sources, f'r{target}', *sizes]))});")
    pointers = ", ".join(f"float *r{each}" for each in [*range(len(region.params)), *results])
    head = f"int32_t {region.attrs['global_symbol']}({pointers}) {{"
    return "\n".join([KERNELS, *tables, "", head, *calls, "    return 0;", "}", ""])


# 5. Check the simulator against the reference, and the firmware against the simulator.


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "-o", "--output", type=Path, help="save the partitioned module, for `relay info` and `relay graph`"
    )
    options = parser.parse_args()

    random = np.random.default_rng(0)
    mod = transform.InferType()(relay.parse(MODEL, "model.relay"))
    values = {
        each.name_hint: random.normal(0, 0.3, each.checked_type.shape).astype("float32") for each in mod["main"].params
    }
    image, values["variance"] = values.pop("image"), 1 + values["variance"] ** 2
    mod["main"] = relay.build_module.bind_params_by_name(mod["main"], values)

    partitioned = partition(mod)
    if options.output:
        options.output.write_text(partitioned.astext())
    for var, function in partitioned.functions.items():
        if function.attrs.get("Compiler") == "npu":
            print(f"@{var.name_hint}:", ", ".join(name for _, name, _, _ in generate(function)[0]))

    def report_left_over(node):
        if isinstance(node, relay.Call) and node.op is relay.op.get("nn.conv2d"):
            print(f"left to the host: {CONV.why_not(node)}")

    relay.analysis.post_order_visit(partitioned["main"], report_left_over)

    expected, actual = (relay.create_executor(mod=each).evaluate()(image) for each in (mod, partitioned))
    print(f"largest difference from the reference: {np.abs(actual - expected).max():.5f}")
    np.testing.assert_allclose(actual, expected, atol=0.01)

    if missing := [tool for tool in ("arm-none-eabi-gcc", "qemu-system-arm") if not shutil.which(tool)]:
        print(f"the firmware is skipped, for want of {' and '.join(missing)}")
        return
    emulated = relay.create_executor(mod=partitioned, target="cortex-m4").evaluate()(image)
    np.testing.assert_allclose(emulated, actual, atol=1e-6)
    print("the firmware agrees with the simulator, on a Cortex-M4 under QEMU")


if __name__ == "__main__":
    main()
