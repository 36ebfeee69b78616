"""Each rule against finite differences: with known shapes, with unknown ones, and differentiated again."""

import re
import zlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import assert_close

import relay
from relay.ir.traversal import post_order
from relay.ir.types import tensors_in
from relay.testing import check_grad, run_infer_type

# In a case, `<2,3>` is a new float64 input of that shape, and `<2,3+>` one between 0.2 and 0.9. A size with `?` after
# it is also tried as an unknown dimension.
INPUT = re.compile(r"<([\d,?]*)(\+?)>")

UNARY = "abs asinh atan copy cos cosh erf exp fast_erf fast_exp fast_tanh negative nn.relu sigmoid sin sinh tanh"
ELEMENTWISE = [
    *(f"{name}(<2?,3>)" for name in UNARY.split()),
    *(f"{name}(<4?+>)" for name in ("acos", "asin", "atanh", "log", "log2", "log10", "rsqrt", "sqrt", "tan")),
    *(f"{name}(<2?,1?,3>, <2,1>)" for name in ("add", "subtract", "multiply", "maximum", "minimum")),
    *(f"{name}(<2?,3>, <3?+>)" for name in ("divide", "mod", "floor_mod", "trunc_mod")),
    "acosh(<3+> + 1f64)",
    "power(<2,3?+>, <3>)",
    "power(<3>, 3f64)",
    "add(<1?>, <3?>)",
    "multiply(<>, <2?>)",
    "clip(<8?>, a_min=-0.5, a_max=0.25)",
    "nn.leaky_relu(<6?>, alpha=0.1)",
    "nn.prelu(<2?,3,2>, <3>)",
    "hardswish(<6?> * 4f64)",
    "where(<3?,1>, <2?>, <>)",
    "where(less(<3,2>, 0f64), <1?,2>, <3?,1?>)",
    "floor(<3>) + sign(<3>) * <3>",
]
SHAPES = [
    "reshape(<2?,3?,2>, newshape=[-1, 2])",
    "contrib_reverse_reshape(<2?,3,2>, newshape=[-1, 0])",
    "reshape_like(<2?,3?>, <3?,2?>)",
    "expand_dims(<2?,3?>, axis=1, num_newaxis=2)",
    "squeeze(<2?,1,3?>, axis=[1])",
    "nn.batch_flatten(<2?,2?,2>)",
    "transpose(<2?,3,2>, axes=[1, -1, 0])",
    "transpose(<2,3?>)",
    "broadcast_to(<1?,3>, shape=[2, 2, 3])",
    "broadcast_to_like(<3?,1?>, <2?,3,2?>)",
    "collapse_sum_like(<2?,3,2>, <3?,1?>)",
    "collapse_sum_to(<2?,3>, [1, 3], shape=[1, 3])",
    'full(<>, shape=[2, 2], dtype="float64")',
    "full_like(<3?>, <>)",
    "concatenate((<2,1?>, <2?,3?>, <2,2>), axis=-1)",
    "concatenate((<2?>,))",
    "concatenate((<0>, <2>))",
    "stack((<2?,3?>, <2,3>), axis=1)",
    "split(<6?,2>, indices_or_sections=3).1",
    "split(<2?,5?>, indices_or_sections=[1, 3], axis=1)",
    "meshgrid((<2?>, <3?>))",
    "tile(<2?,2>, reps=[2, 1, 2])",
    "repeat(<2?,2?>, repeats=2, axis=1)",
    "reverse(<3?,2>, axis=0)",
    "slice_like(<3?,4?>, <2?,3?>)",
    "strided_slice(<5?,4>, begin=[1, 0], end=[4, 3])",
    "strided_slice(<7?,6?>, begin=[1, -1], end=[9, 0], strides=[3, -2])",
    'strided_slice(<3,5?>, begin=[1], end=[2], axes=[1], slice_mode="size")',
    "strided_slice(<4>, begin=[3], end=[1])",
    "strided_set(<4?,3>, <2?,3>, [0], [4], [2])",
    "sliding_window(<5?>, axis=0, window_shape=[3], strides=[1])",
    'layout_transform(<2?,2,3,1>, src_layout="NCHW", dst_layout="NHWC")',
    'layout_transform(<1,3,2,1>, src_layout="NCHW", dst_layout="NCHW2c")',
    'layout_transform(<1,2,1,1,2>, src_layout="NCHW2c", dst_layout="NCHW3c")',
    "nn.pad(<2?,3?>, <>, pad_width=[[1, 0], [-1, 2]])",
    'nn.pad(<3?,3>, <>, pad_width=[[2, 1], [0, 2]], pad_mode="reflect")',
    'nn.pad(<2,3?>, 0, pad_width=[[2, 1], [0, 2]], pad_mode="edge")',
    "nn.mirror_pad(<3?,2>, pad_width=[[2, 1], [0, 2]])",
    "nn.dilate(<2?,3?>, strides=[2, 3])",
    "nn.depth_to_space(<1?,4,1?,2?>, block_size=2)",
    "nn.space_to_batch_nd(<1?,2?,4?,1>, block_shape=[2, 2], paddings=[[0, 0], [1, 1]])",
    'nn.upsampling(<1?,1,2?,2?>, scale_h=2, scale_w=2, method="bilinear")',
    'image.resize2d(<1?,1,3?,3?>, size=[4, 2], method="cubic")',
    'dyn.image.resize2d(<1?,1,3?,3>, abs([4, 2]), [0f, 0f, 0f, 0f], method="linear")',
    "nn.fifo_buffer(<1?,2>, <3?,2>, axis=0)",
    'arange(<+>, 2f64, <+>, dtype="float64")',
    "annotation.checkpoint(annotation.stop_fusion(<2?>))",
    "dyn.reshape(<2?,3>, abs([3, 2]))",
    "dyn.expand_dims(<2?,3>, abs(1))",
    "dyn.squeeze(<2?,1>, abs([1]))",
    "dyn.broadcast_to(<2?,1>, abs([2, 3]))",
    "dyn.tile(<2?,1>, abs([2, 3]))",
    'dyn.full(<>, abs([2, 3]), dtype="float64")',
    "dyn.strided_slice(<5?,2>, abs([1]), [5], [2])",
    "dyn.nn.pad(<2?,2>, abs([[1, 0], [0, 2]]), <>)",
]
INDEXING = [
    "take(<4?,2>, [[0, 3], [3, 9]], axis=0)",
    'take(<2?,3?,2>, [[-1, 4], [0, 0]], axis=1, mode="wrap")',
    'take(<2,3?>, -1, axis=-1, mode="fast")',
    "take(<2?,3>, [5, 0, 5, -2])",
    "take(<2?,3>, [[0, 0], [2, 1]], axis=1, batch_dims=1)",
    "gather(<2,3?>, [[0, 0], [2, -1]], axis=1)",
    "gather_nd(<2?,3,2>, [[0, 1, 1], [2, 0, 0]])",
    "gather_nd(<2,3?>, [[2, 0]], batch_dims=1)",
    "adv_index((<3?,2?>, [0, 2, 0]))",
    'scatter_nd(<3?,2>, [[0, 2, 0]], <3?,2>, mode="add")',
    "scatter_nd(<3?,2>, [[0, 2, 0]], <3?,2>)",
    'scatter_elements(<3?,3>, [[0, 0], [2, 1]], <2,2?>, axis=1, reduction="add")',
    "scatter_elements(<3?,3>, [[0, 0], [2, 1]], <2,2?>, axis=1)",
    'scatter_elements(<3,3>, [[0, 0], [2, 1]], <3?,4?>, reduction="add")',
    'one_hot([0, 2, 5], <>, <>, depth=3, dtype="float64")',
    'dyn.one_hot([0, 2, 5], <>, <>, abs(3), dtype="float64")',
    "sparse_to_dense([0, 2], <2>, <>, output_shape=[4])",
    "trilu(<3?,3?>, 0)",
    "reverse_sequence(<2?,3?>, [2, 3])",
    "sequence_mask(<3?,2>, [1, 2])",
    "matrix_set_diag(<2?,3?>, <2>)",
    "sort(<2?,4>)",
    "topk(<2,4?>, k=2).0",
    "dyn.topk(<2,4?>, abs(2)).0",
]
REDUCTIONS = [
    *(
        f"{name}(<2?,3?,2>{attrs})"
        for name in ("sum", "mean", "max", "min", "prod")
        for attrs in ("", ", axis=[0, -1]", ", axis=[1], keepdims=True", ", axis=[1], exclude=True")
    ),
    "sum(<2>, axis=[0], exclude=True)",
    "variance(<2?,3?>, <2?,1>, axis=[1], unbiased=True)",
    *(
        f"{name}(<2?,3?>{attrs})"
        for name in ("cumsum", "cumprod")
        for attrs in ("", ", axis=0", ", axis=-1, exclusive=True")
    ),
    "nn.softmax(<2?,3?>)",
    "nn.log_softmax(<2?,3?>, axis=0)",
    "nn.cross_entropy(<2?,3+>, <2?,3>)",
    "nn.cross_entropy_with_logits(<2?,3>, <2?,3>)",
    "nn.nll_loss(<3?,2>, [0, 1, 1], <2+>, ignore_index=-1)",
    "nn.batch_norm(<2?,2,2>, <2>, <2>, <2>, <2+>)",
    "nn.layer_norm(<2?,3?>, <3>, <3>)",
    "nn.instance_norm(<2?,2,3?>, <2>, <2>)",
    "nn.group_norm(<2?,4,2?>, <4>, <4>, num_groups=2)",
    "nn.l2_normalize(<2?,3>, eps=0.001, axis=[1])",
    "nn.lrn(<1?,4,2?,1>, size=3, alpha=0.5)",
    "nn.dropout(<3?>).0",
    "nn.bias_add(<2?,3?,2>, <3?>)",
]
FLAGS = [f"transpose_a={a}, transpose_b={b}" for a in (False, True) for b in (False, True)]
PRODUCTS = [
    "dft(<2?,3?>, <2?,3?>)",
    "dft(<4?>, <4>, inverse=True).1",
    "nn.dense(<2?,3?>, <4?,3?>)",
    "nn.dense(<2?,2?,3>, <2,3>)",
    "nn.dense(<3?>, <2,3>)",
    *(f"nn.matmul(<2?,2,2>, <2,2?>, {flags})" for flags in FLAGS),
    *(f"nn.batch_matmul(<2?,2,2>, <1?,2,2?>, {flags})" for flags in FLAGS),
    'einsum((<2?,3?>, <3,2>), equation="ij,jk->ki")',
    'einsum((<1?,2,2>, <3?,2?>), equation="...ii,...i->...")',
    'let %twice = <2?,3>; einsum((%twice, %twice), equation="bi,bi->b")',
]
CONVOLUTIONS = [
    "nn.conv2d(<1?,2,5?,4?>, <2,2,2,3>, strides=[2, 3], padding=[1, 0, 0, 2])",
    "nn.conv2d(<2?,2,4,3>, <4?,1,2?,2>, groups=2, dilation=[2, 1])",
    "nn.conv2d(<1?,2,3,3>, <2,2,2,2>, groups=2, channels=4)",
    'nn.conv2d(<1?,4?,3,2>, <2,2,2,3>, strides=[2, 1], data_layout="NHWC", kernel_layout="HWIO")',
    'nn.conv2d(<1,3,3,2>, <2,2,2,2>, groups=2, channels=4, data_layout="NHWC", kernel_layout="HWOI")',
    'nn.conv2d(<1,1,2,2,2>, <3,2,1,2>, data_layout="NCHW2c", out_layout="NCHW2c")',
    'nn.conv2d(<1,2,2,2>, <2,2,1,1,2>, groups=2, kernel_layout="GOIHW")',
    "nn.conv1d(<2?,4,6?>, <2,2,2>, strides=[3], padding=[1, 0], dilation=[2], groups=2)",
    "nn.conv3d(<1?,2,3?,2,3>, <2,1,2,1,2>, strides=[2, 1, 1], padding=[0, 1, 0], groups=2)",
    "nn.conv2d_transpose(<1?,2,2?,3>, <2,2,2,2>, strides=[2, 2], padding=[1, 0], output_padding=[1, 1])",
    "nn.conv2d_transpose(<1,2,2,2>, <2,2,2,2>, groups=2, dilation=[2, 1], output_padding=[2, 0])",
    'nn.conv2d_transpose(<1,2,2,2>, <2,2,3,2>, data_layout="NHWC", kernel_layout="HWOI")',
    "nn.conv1d_transpose(<2?,2,3?>, <2,1,3>, strides=[2], padding=[1], output_padding=[1])",
    "nn.conv3d_transpose(<1,1,2,2,1>, <1,2,2,1,2>, strides=[2, 1, 1])",
]
POOLS = [
    case.replace("KIND", kind)
    for kind in ("avg", "max")
    for case in (
        "nn.KIND_pool2d(<1?,1,4?,4>, pool_size=[2, 3], padding=[1, 1], strides=[2, 1])",
        'nn.KIND_pool2d(<1,5?,4,1>, pool_size=[2, 2], strides=[2, 2], dilation=[1, 2], ceil_mode=True, layout="NHWC")',
        "nn.KIND_pool1d(<1,2,5?>, pool_size=[3], strides=[2], padding=[1])",
        'nn.KIND_pool3d(<1,3?,2,3,1>, pool_size=[2, 2, 2], padding=[1, 0, 0], layout="NDHWC")',
        "nn.global_KIND_pool2d(<1?,2,2?,3?>)",
        "nn.adaptive_KIND_pool2d(<1?,1,5?,4?>, output_size=[3, 2])",
        "nn.adaptive_KIND_pool1d(<1,2,2?>, output_size=[3])",
        "nn.adaptive_KIND_pool3d(<1,1,2,3,2>, output_size=[1, 2, 2])",
    )
] + ["nn.avg_pool2d(<1,1,3,3>, pool_size=[2, 2], padding=[1, 1], count_include_pad=True)"]
CASES = ELEMENTWISE + SHAPES + INDEXING + REDUCTIONS + PRODUCTS + CONVOLUTIONS + POOLS


def program(case, unknown_sizes=False):
    """The function that a case stands for, and inputs for it."""
    rng = np.random.default_rng(zlib.crc32(case.encode()))
    params, inputs = [], []

    def declare(found):
        sizes = list(filter(None, found[1].split(",")))
        shape = [int(size.rstrip("?")) for size in sizes]
        declared = ["?" if unknown_sizes and "?" in size else size.rstrip("?") for size in sizes]
        params.append(f"%x{len(params)}: Tensor[({', '.join(declared)}), float64]")
        inputs.append(rng.uniform(0.2 if found[2] else -1, 0.9, shape))
        return f"%x{len(params) - 1}"

    body = INPUT.sub(declare, case)
    return relay.parse(f"def @main({', '.join(params)}) {{ {body} }}")["main"], inputs


def bent(function, pick=lambda result: result):
    """The sum of the sines of a result. Each element gets its own gradient, and no derivative is zero."""

    def total(value, ty):
        if isinstance(ty, relay.TupleType):
            return sum((total(relay.TupleGetItem(value, n), field) for n, field in enumerate(ty.fields)), zero)
        return relay.sum(relay.sin(value))

    zero = relay.const(0, "float64")
    picked = run_infer_type(relay.Function(function.params, pick(function.body)))
    return relay.Function(picked.params, total(picked.body, picked.ret_type))


@pytest.mark.parametrize("case", CASES)
def test_rule_with_known_sizes_and_its_own_gradient(case):
    function, inputs = program(case)
    check_grad(bent(function), inputs, atol=1e-7, rtol=1e-5)
    first = relay.transform.gradient(bent(function), mode="first_order")
    typed = run_infer_type(first)
    assert typed.body.checked_type.fields[1] == relay.TupleType(param.checked_type for param in typed.params)
    assert relay.structural_equal(relay.parse(first.astext())["main"], first)
    check_grad(bent(first, lambda result: result[1]), inputs, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if "?" in case])
def test_rule_with_unknown_sizes_gives_the_same(case):
    results = []
    for unknown_sizes in (False, True):
        function, inputs = program(case, unknown_sizes)
        first = relay.transform.gradient(bent(function))
        second = relay.transform.gradient(bent(first, lambda result: result[1]))
        assert relay.structural_equal(relay.parse(second.astext())["main"], second)
        results.append(tuple(relay.create_executor().evaluate(each)(*inputs) for each in (first, second)))
    assert_close(*results)


def gradients(case, *inputs):
    return relay.create_executor().evaluate(relay.transform.gradient(program(case)[0]))(*map(np.float64, inputs))[1]


@pytest.mark.parametrize(
    ("case", "inputs", "expected"),
    [
        ("nn.relu(<3>)", [[-1, 0, 1]], [[0, 1, 1]]),
        ("abs(<3>)", [[-1, 0, 1]], [[-1, 1, 1]]),
        ("clip(<4>, a_min=0.5, a_max=1.5)", [[0.25, 0.5, 1.5, 1.75]], [[0, 1, 1, 0]]),
        ("max(<3>)", [[2, 1, 2]], [[0.5, 0, 0.5]]),
        ("maximum(<2>, <2>)", [[1, 2], [1, 0]], [[0.5, 1], [0.5, 0]]),
        ("nn.max_pool2d(<1,1,1,2>, pool_size=[1, 2])", [[[[[3, 3]]]]], [[[[[1, 0]]]]]),
        ("power(<2>, <2>)", [[0, 0], [0, 2]], [[0, 0], [0, 0]]),
        ("power(<2>, 0f64)", [[0, 2]], [[0, 0]]),
        ("prod(<2,3>, axis=[1])", [[[2, 0, 3], [0, 5, 0]]], [[[0, 6, 0], [0, 0, 0]]]),
        ("cumprod(<4>)", [[2, 0, 3, 0]], [[1, 8, 0, 0]]),
    ],
)
def test_kinks_ties_and_zeros(case, inputs, expected):
    assert_close(gradients(case, *inputs), expected)


@pytest.mark.parametrize("seed", range(24))
def test_random_convolutions_agree_with_pytorch(seed):
    rng = np.random.default_rng(seed)
    rank, transposed, groups = seed % 3 + 1, seed % 2, int(rng.integers(1, 4))
    size, strides, dilation = (rng.integers(1, 4, rank).tolist() for _ in range(3))
    padding = rng.integers(0, 3, rank).tolist()
    first, second = rng.integers(1, 4, 2).tolist()
    data = rng.normal(size=(2, groups * (first if transposed else second), *rng.integers(7, 10, rank)))
    weight = rng.normal(size=(groups * first, second, *size))
    extra = {"output_padding": [int(rng.integers(stride)) for stride in strides]} if transposed else {}
    attrs = {"padding": padding, "dilation": dilation, "groups": groups, **extra}

    tensors = [torch.tensor(array, requires_grad=True) for array in (data, weight)]
    getattr(F, f"conv{'_transpose' * transposed}{rank}d")(*tensors, stride=strides, **attrs).sin().sum().backward()
    x, w = (relay.var("x", shape=array.shape, dtype="float64") for array in (data, weight))
    call = relay.Call(relay.Op.get(f"nn.conv{rank}d{'_transpose' * transposed}"), [x, w], {"strides": strides, **attrs})
    found = relay.create_executor().evaluate(relay.transform.gradient(relay.Function([x, w], relay.sin(call))))
    assert_close(found(data, weight)[1], [tensor.grad.numpy() for tensor in tensors], rtol=1e-8)


@pytest.mark.parametrize(
    "body",
    [
        'nn.dense(%x, %w, out_dtype="float32")',
        'nn.batch_matmul(expand_dims(%x, axis=0), expand_dims(%w, axis=0), out_dtype="float32")',
        'nn.conv2d(reshape(%x, newshape=[2, 2, 1, 1]), reshape(%w, newshape=[2, 2, 1, 1]), out_dtype="float32")',
        'cast(mean(%x), dtype="float32") * cast_like(max(%w), 1f)',
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_gradients_have_the_dtypes_of_their_inputs(body, dtype):
    function = relay.parse(f"def @main(%x: Tensor[(2, 2), {dtype}], %w: Tensor[(2, 2), {dtype}]) {{ {body} }}")["main"]
    result = run_infer_type(relay.transform.gradient(function)).body.checked_type
    assert [tensor.dtype for tensor in tensors_in(result)] == ["float32", dtype, dtype]
    np.random.seed(0)
    check_grad(function, scale=1, atol=2e-2, rtol=2e-2)


def test_known_shapes_keep_no_tensor_alive_for_its_shape():
    function, _ = program("sum(reshape(<2,3> + <3>, newshape=[6]))")
    backward = relay.transform.gradient(function).body[1]
    assert not any(isinstance(node, relay.Var) for node in post_order(backward))
