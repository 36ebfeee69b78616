"""Choices that only CUDA's schedule makes."""

import random as python_random

import numpy as np
import pytest
from kernel_checks import agrees, execute, plan_of, program, random, tuple_of
from support import assert_close, run

from relay.cuda.schedule import product, sums, tiles


def test_softmax_and_layer_norm_load_each_element_once():
    for body in ("nn.softmax(%x)", "nn.layer_norm(%x, %g, %g)"):
        (launch,) = plan_of(body, x=((4096, 1024), "float32"), g=((1024,), "float32")).steps
        loads = [line for line in launch.kernel.source.splitlines() if "(in0, " in line]
        threads_in_a_row = launch.kernel.grid[0] * launch.kernel.block[0] // 4096
        assert all("load<4>" in line for line in loads) and 4 * len(loads) * threads_in_a_row == 1024


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_any_tile_gives_the_same_sums(target, dtype, monkeypatch):
    rng = python_random.Random(0)

    def any_tile(problem, chip):
        candidates = sorted(tiles.list_candidates(problem), key=lambda tile: tile.rows * tile.columns * tile.slices)
        return rng.choice(candidates[-10:] if problem.rows % 2 else candidates)

    monkeypatch.setattr(product, "choose_tile", any_tile)
    result = "int32" if dtype == "uint8" else "float32"
    cuts = [f"strided_slice(%a, begin=[0], end=[{rows}], strides=[1])" for rows in range(130, 136)]
    body = tuple_of(f'nn.dense({cut}, %b, out_dtype="{result}")' for cut in cuts)
    agrees(target, body, a=random(136, 208, dtype=dtype), b=random(68, 208, dtype=dtype))


def test_tf32_only_on_request(device):
    inputs = {"x": random(50, 72), "w": random(40, 72)}
    exact = inputs["x"].astype(np.float64) @ inputs["w"].T
    plans = [plan_of("nn.dense(%x, %w)", tf32=tf32, arch=device.chip.arch, **inputs) for tf32 in (False, True)]
    plain, fast = (np.abs(execute(plan, device, [*inputs.values()], ())[0] - exact).max() for plan in plans)
    assert plain < 1e-4 and (1e-4 < fast < 3e-2 if device.chip.capability >= 80 else fast == plain)


def test_batch_norm_folds_into_the_weights(device):
    body = """%0 = nn.relu(nn.batch_norm(nn.conv2d(%x, %v, padding=[1, 1]), %g, %b, %b, %g * %g).0);
              %1 = nn.batch_norm(nn.conv2d(%0, %w, padding=[1, 1]), %g, %b, %b, %g * %g).0;
              nn.max_pool2d(%1 + %0, pool_size=[2, 2], strides=[2, 2])"""
    inputs = {
        "x": random(1, 3, 10, 10),
        "v": random(8, 3, 3, 3),
        "w": random(8, 8, 3, 3),
        "g": random(8),
        "b": random(8, seed=1),
    }
    plan = plan_of(body, weights="vwgb", arch=device.chip.arch, **inputs)
    assert len(plan.steps) == 3 and not any("op::multiply" in step.kernel.source for step in plan.steps)
    assert "load<1>" not in plan.steps[1].kernel.source
    result = execute(plan, device, [*inputs.values()], range(1, 5))[0]
    assert_close(result, run(program(body, **inputs), **inputs))


def test_a_convolution_that_is_read_twice_is_not_scaled(device):
    body = "%0 = nn.conv2d(%x, %w); nn.batch_norm(%0, %g, %g, %g, %g * %g).0 + %0"
    inputs = {"x": random(1, 4, 6, 6), "w": random(8, 4, 3, 3), "g": random(8)}
    plan = plan_of(body, weights="wg", arch=device.chip.arch, **inputs)
    assert len(plan.steps) == 1
    result = execute(plan, device, [*inputs.values()], (1, 2))[0]
    assert_close(result, run(program(body, **inputs), **inputs))


@pytest.mark.parametrize(
    "body", ["nn.conv2d(%x, %w, padding=[1, 1])", "nn.dense(transpose(%x, axes=[0, 2, 3, 1]), %m)"]
)
def test_a_large_product_first_turns_an_operand_that_it_would_gather(target, body, monkeypatch):
    monkeypatch.setattr(sums, "is_large", lambda *sizes: True)
    shapes = {"x": (2, 16, 9, 7), "w": (8, 16, 3, 3), "m": (8, 16)}
    inputs = {name: random(*shape, dtype="float16") for name, shape in shapes.items()}
    agrees(target, body, **inputs)
    _, multiplication = plan_of(body, weights="wm", **inputs).steps
    assert "load<1>" not in multiplication.kernel.source
