"""Times each pass on a program that gives it work, and again on one of ten times the size.

    python bench/pass_growth.py [--size BLOCKS] [PASS...]

A program is a row of like blocks. Times are CPU times, with the result's types inferred, and the two sizes take turns.
It fails if a pass changes nothing, or if its time grows more than twice as fast as the program.
"""

import argparse
import gc
import sys
import time
from collections.abc import Callable
from functools import partial

import relay
from relay.cli.terminal import format_table
from relay.transform import InferType, Pass, create_pass

_ROUNDS = 3
_GREATEST_GROWTH = 20
_IMAGE = "Tensor[(2, 2, 2, 2), float32]"
_PARAMETERS = f"%x0: {_IMAGE}, %w: {_IMAGE}, %q: Tensor[(2, 2, 2, 2), int8], %b: Tensor[(2), float32], %c: bool"

# A block computes %out from %in. Its own names end in _.
_CONVOLUTION = """
    %p_ = nn.conv2d(nn.pad(%in, 0f, pad_width=[[0, 0], [0, 0], [1, 0], [1, 0]]), %w);
    %out = tanh(nn.relu(nn.bias_add(%p_, %b) * 2f) / 4f + 0f) + transpose(transpose(%in));"""
_ATROUS = """
    %s_ = nn.space_to_batch_nd(%in, block_shape=[2, 2], paddings=[[1, 1], [1, 1]]);
    %p_ = nn.conv2d(%s_, %w, data_layout="NHWC", kernel_layout="HWIO");
    %out = nn.batch_to_space_nd(%p_, block_shape=[2, 2], crops=[[0, 0], [0, 0]]);"""
_FAKE_QUANTIZED = """
    %d_ = qnn.dequantize(qnn.quantize(%in, 0.1f, 1, out_dtype=int8), 0.1f, 1);
    %out = nn.relu(nn.conv2d(%d_, qnn.dequantize(%q, 0.1f, 0), padding=[1, 1, 0, 0]));"""
_BRANCHES = "%e_ = exp(%in); %out = if (%c) { %e_ + 1f } else { %e_ * 2f };"
_CLOSURE = f"let %f_ = fn (%y: {_IMAGE}) {{ %y + %in }}; let %r_ = ref(%f_); let %out = ref_read(%r_)(%w);"
_FUSED = f"%out = (fn (%y: {_IMAGE}, Primitive=1) {{ exp(%y) + %y }})(%in);"


def row(block: str, count: int) -> str:
    def numbered(n: int) -> str:
        names = {"%in": f"%x{n}", "%out": f"%x{n + 1}"} | {f"%{letter}_": f"%{letter}_{n}" for letter in "defprs"}
        text = block.replace("@f_", f"@f{n}")
        for old, new in names.items():
            text = text.replace(old, new)
        return text

    return f"def @main({_PARAMETERS}) {{ {''.join(map(numbered, range(count)))} %x{count} }}"


def with_globals(block: str, count: int) -> str:
    functions = (f"def @f{n}(%y: {_IMAGE}, Inline=1) {{ exp(%y) + %y }}" for n in range(count))
    return "\n".join([*functions, row(block, count)])


def nested_calls(count: int) -> str:
    functions = (f"def @f{n}(%y: {_IMAGE}, Inline=1) {{ @f{n + 1}(%y) + %y }}" for n in range(count))
    return "\n".join([*functions, f"def @f{count}(%y: {_IMAGE}, Inline=1) {{ %y }}", row("%out = @f_(%in);", 1)])


def parallel(product: str, shape: list[int], count: int) -> str:
    weight = f"reshape(%w, newshape={shape})"
    branches = " + ".join([f"tanh({product}(%d_, {weight}{', padding=[1, 1, 0, 0]' * ('conv' in product)}))"] * 3)
    return row(f"%d_ = reshape(%in, newshape={shape}); %out = reshape({branches}, newshape=[2, 2, 2, 2]);", count)


def fan(count: int) -> str:
    return f"def @main(%x: Tensor[(2, 2), float32]) {{ stack(({'tanh(nn.dense(%x, %x)), ' * count})) }}"


def legalize() -> Pass:
    relay.Op.get("tanh").set_attr("Growth", lambda attrs, inputs, types: relay.sigmoid(inputs[0]))
    return create_pass("Legalize", "Growth")


_NETWORK = partial(row, _CONVOLUTION)
CASES: list[tuple[Pass, str, Callable[[int], str]]] = [
    *(
        (create_pass(name), "convolutions", _NETWORK)
        for name in ("SimplifyExpr", "FoldScaleAxis", "FoldExplicitPadding", "CanonicalizeOps", "DivToMul", "FastMath")
    ),
    (legalize(), "convolutions", _NETWORK),
    (create_pass("ConvertLayout", {"nn.conv2d": ["NHWC", "default"]}), "convolutions", _NETWORK),
    (create_pass("FlattenAtrousConv"), "atrous convolutions", partial(row, _ATROUS)),
    (create_pass("FakeQuantizationToInteger"), "quantized layers", partial(row, _FAKE_QUANTIZED)),
    (create_pass("qnn.CanonicalizeOps"), "quantized layers", partial(row, _FAKE_QUANTIZED)),
    (create_pass("CombineParallelConv2D"), "triples", partial(parallel, "nn.conv2d", [2, 2, 2, 2])),
    (create_pass("CombineParallelBatchMatmul"), "triples", partial(parallel, "nn.batch_matmul", [4, 2, 2])),
    (create_pass("CombineParallelDense"), "triples", partial(parallel, "nn.dense", [4, 4])),
    (create_pass("CombineParallelDense"), "branches of one input", fan),
    (create_pass("RemoveUnusedFunctions"), "unused globals", partial(with_globals, "%out = exp(%in);")),
    (create_pass("Inline"), "calls in a row", partial(with_globals, "%out = @f_(%in);")),
    (create_pass("Inline"), "calls within calls", nested_calls),
    (create_pass("DefuseOps"), "fused functions", partial(row, _FUSED)),
    (create_pass("LambdaLift"), "closures", partial(row, _CLOSURE)),
    (create_pass("PartialEvaluate"), "closures", partial(row, _CLOSURE)),
    (create_pass("PartialEvaluate"), "calls within calls", nested_calls),
    (create_pass("ToBasicBlockNormalForm"), "branches", partial(row, _BRANCHES)),
]


def time_pass(transformation: Pass, module: relay.IRModule) -> float:
    gc.collect()
    start = time.process_time()
    result = InferType()(transformation(module))
    taken = time.process_time() - start
    if relay.structural_equal(result, module):
        sys.exit(f"{transformation.info.name} changed nothing")
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("passes", nargs="*", metavar="PASS", help="by default, all")
    parser.add_argument("--size", type=int, default=100, metavar="BLOCKS", help="of the smaller program")
    options = parser.parse_args()
    rows, growths = [["Pass", f"{options.size} of", "Time", "At 10 times the size", "Grows"]], []
    for transformation, title, write in CASES:
        if transformation.info.name in options.passes or not options.passes:
            modules = [InferType()(relay.parse(write(size))) for size in (options.size, 10 * options.size)]
            rounds = [[time_pass(transformation, module) for module in modules] for _ in range(_ROUNDS)]
            small, large = map(min, zip(*rounds))
            growths.append(large / small)
            times = (f"{1e3 * each:.0f} ms" for each in (small, large))
            rows.append([transformation.info.name, title, *times, f"{large / small:.1f}x"])
    print(format_table(rows))
    sys.exit(max(growths, default=0) > _GREATEST_GROWTH)


if __name__ == "__main__":
    main()
