"""What the tests of passes share."""

import numpy as np
from support import assert_close, check

import relay
from relay.dataflow_pattern import is_op, wildcard
from relay.ir.op import op_name
from relay.ir.traversal import post_order
from relay.transform import PASSES, Sequential, create_pass

_OTHER_LAYOUTS = {
    **dict.fromkeys(["nn.conv2d", "qnn.conv2d", "nn.conv2d_transpose"], ("HWNC", "WHOI")),
    **dict.fromkeys(["nn.max_pool2d", "nn.avg_pool2d", "nn.global_avg_pool2d"], ("NHWC",)),
}
_PATTERNS = [
    ("chip.pair", is_op("add")(is_op("multiply")(wildcard(), wildcard()), wildcard())),
    *((f"chip.{name}", is_op(name)(wildcard(), wildcard())) for name in ("add", "subtract", "nn.conv2d", "nn.dense")),
    *((f"chip.{name}", is_op(name)(wildcard())) for name in ("concatenate", "nn.relu", "reshape", "split", "tanh")),
]
_PARTITIONING = {
    "MergeComposite": {"pattern_table": _PATTERNS},
    "AnnotateTarget": {"targets": "chip"},
    "MergeCompilerRegions": {},
    "PartitionGraph": {},
}
_OPTIONS = {
    "ConvertLayout": [{"desired_layouts": _OTHER_LAYOUTS}],
    "CombineParallelConv2D": [{"min_num_branches": 2}],
    "CombineParallelBatchMatmul": [{"min_num_branches": 2}],
    "CombineParallelDense": [{"min_num_branches": 2}, {"min_num_branches": 2, "to_batch": False}],
    "DeadCodeElimination": [{}, {"inline_once": True}],
}

EVERY_PASS = {
    name + "'" * number: create_pass(name, **options)
    for name in filter(PASSES.is_built_in, PASSES)
    for number, options in enumerate(_OPTIONS.get(name, [{}]))
    if name not in ("PrintIR", *_PARTITIONING)
} | {"partitioning": Sequential(create_pass(name, **options) for name, options in _PARTITIONING.items())}
"""Each built-in pass that can change a module, with options that make it do much."""


def function(params, body):
    return check(f"def @main({params}) {{ {body} }}")


def operators(root):
    return [name for name in map(op_name, post_order(root)) if name]


def evaluate(module, *args):
    return relay.create_executor(mod=module).evaluate()(*args)


def random_inputs(module, unknown_size=4):
    generator, inputs = np.random.default_rng(0), []
    for param in module["main"].params:
        ty = param.checked_type
        shape = [size if isinstance(size, int) else unknown_size for size in ty.shape]
        low, high = (-2, 2) if "float" in ty.dtype else (0, 256) if ty.dtype == "uint8" else (-128, 128)
        inputs.append(generator.uniform(low, high, shape).astype(ty.dtype))
    return inputs


def assert_same_results(before, after):
    inputs = random_inputs(before)
    assert_close(evaluate(after, *inputs), evaluate(before, *inputs))


def assert_becomes(transformation, params, before, after=None):
    """The pass gives the body `after`, or changes nothing. It leaves its argument as it was."""
    module = function(params, before)
    text = module.astext()
    result = transformation(module)
    assert relay.structural_equal(result, function(params, after or before)), result
    assert result is not module and module.astext() == text


def assert_rewrites(transformation, params, before, after=None):
    """`assert_becomes`, where the interpreter agrees that the two are the same."""
    assert_becomes(transformation, params, before, after)
    if after:
        assert_same_results(function(params, before), function(params, after))
