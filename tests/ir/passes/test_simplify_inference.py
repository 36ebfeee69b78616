"""`SimplifyInference`, with results worked by hand."""

import numpy as np
from pass_checks import assert_becomes, evaluate, function, operators
from support import assert_close

from relay import transform

X = "%x: Tensor[(2, 3), float32]"


def test_simplify_inference():
    params = f"{X}, %v: Tensor[(3), float32]"
    assert_becomes(
        transform.SimplifyInference(),
        params,
        "nn.dropout(nn.batch_norm(%x, %v, %v, %v, %v, epsilon=0.5f).0).0",
        "%0 = 1f / sqrt(%v + 0.5f) * %v; %x * %0 + (negative(%v) * %0 + %v)",
    )
    simple = transform.SimplifyInference()(function(params, "nn.layer_norm(%x, %v, %v, epsilon=0f)"))
    assert "nn.layer_norm" not in operators(simple["main"])
    rows = evaluate(simple, np.array([[1, 2, 3], [6, 4, 2]], "float32"), np.ones(3, "float32"))
    assert_close(rows, 1 + np.sqrt(1.5) * np.array([[-1, 0, 1], [1, 0, -1]]))


def test_a_norm_whose_expansion_needs_unknown_sizes_stays():
    params = "%x: Tensor[(?, 4, ?, ?), float32], %v: Tensor[(4), float32]"
    assert_becomes(transform.SimplifyInference(), params, "nn.group_norm(%x, %v, %v, num_groups=2)")
