"""Times a detector with YOLOv5's architecture in float16, and then its non-maximum suppression. Weights are random.

    python bench/detector.py [--size s|m|l] [--batch N]

The network's peers are the time in which BLAS does as many multiplications, and the same network in float32.
That of the suppression is ONNX Runtime's own operator, if it is installed.
"""

from __future__ import annotations

import argparse
import math
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

os.environ.pop("OPENBLAS_CORETYPE", None)  # It would hold NumPy to an older processor.

import numpy as np
from harness import time_in_turns

import relay
from relay.cli.terminal import format_table
from relay.ir.analysis.cost import function_macs
from relay.ir.build import call, const_like, project, tuple_of

SIZES = {"s": (32, 1), "m": (48, 2), "l": (64, 3)}
"""The channels of the first layer, and the depth of the shortest stage."""
SIDE, ANCHORS, FIELDS, OVERLAP = 640, 3, 85, 0.45


class Detector:
    def __init__(self, dtype: str) -> None:
        self.dtype, self.random = dtype, np.random.default_rng(0)

    def linear(self, x: relay.Expr, channels: int, size: int = 1, stride: int = 1) -> relay.Expr:
        shape = (channels, x.checked_type.shape[1], size, size)
        weight = self.random.standard_normal(shape, np.float32) * 1.3 / math.sqrt(math.prod(shape[1:]))
        x = call("nn.conv2d", x, const_like(weight, x), strides=[stride] * 2, padding=[(size - 1) // 2] * 4)
        return call("nn.bias_add", x, const_like(self.random.standard_normal(channels) / 4, x))

    def convolution(self, x: relay.Expr, channels: int, size: int = 1, stride: int = 1) -> relay.Expr:
        x = self.linear(x, channels, size, stride)
        return x * call("sigmoid", x)

    def stage(self, x: relay.Expr, channels: int, depth: int, *, residual: bool) -> relay.Expr:
        y = self.convolution(x, channels // 2)
        for _ in range(depth):
            z = self.convolution(self.convolution(y, channels // 2), channels // 2, 3)
            y = y + z if residual else z
        return self.convolution(concatenate(y, self.convolution(x, channels // 2)), channels)

    def boxes(self, x: relay.Expr) -> relay.Expr:
        """Rows of a centre, two sides, a confidence and the classes' scores."""
        batch, _, side, _ = x.checked_type.shape
        x = call("reshape", self.linear(x, ANCHORS * FIELDS), newshape=[batch, ANCHORS, FIELDS, side, side])
        parts = call(
            "split", call("sigmoid", call("transpose", x, axes=[0, 1, 3, 4, 2])), indices_or_sections=[2, 4], axis=4
        )
        centres = (project(parts, 0) * 2 + const_like(np.indices((side, side)).T - 0.5, x)) * (SIDE / side)
        sides = (
            project(parts, 1) * project(parts, 1) * const_like(np.reshape([8, 16, 24], (-1, 1, 1, 1)) * SIDE / side, x)
        )
        return call("reshape", concatenate(centres, sides, project(parts, 2), axis=4), newshape=[batch, -1, FIELDS])

    def module(self, batch: int, width: int, depth: int) -> relay.IRModule:
        images = relay.var("images", shape=(batch, 3, SIDE, SIDE), dtype=self.dtype)
        maps = [self.convolution(images, width, 6, 2)]
        for level, blocks in enumerate((1, 2, 3, 1), 1):
            halved = self.convolution(maps[-1], width << level, 3, 2)
            maps.append(self.stage(halved, width << level, blocks * depth, residual=True))
        pools = [self.convolution(maps[4], width << 3)]
        for _ in range(3):
            pools.append(call("nn.max_pool2d", pools[-1], pool_size=[5, 5], padding=[2] * 4))
        x = self.convolution(concatenate(*pools), width << 4)
        for level in (3, 2):
            maps[level + 1] = self.convolution(x, width << level)
            doubled = call("nn.upsampling", maps[level + 1], scale_h=2.0, scale_w=2.0)
            x = self.stage(concatenate(doubled, maps[level]), width << level, depth, residual=False)
        found = [self.boxes(x)]
        for level in (3, 4):
            halved = self.convolution(x, width << (level - 1), 3, 2)
            x = self.stage(concatenate(halved, maps[level]), width << level, depth, residual=False)
            found.append(self.boxes(x))
        return relay.transform.InferType()(relay.IRModule.from_expr(concatenate(*found)))


def concatenate(*parts: relay.Expr, axis: int = 1) -> relay.Expr:
    return call("concatenate", tuple_of(parts), axis=axis)


def time_tasks(*tasks: Callable[[], object]) -> list[float]:
    """The first round counts too, as a command would make only that."""
    return time_in_turns(3, *tasks, clock=time.perf_counter)


def list_suppressions(rows: np.ndarray) -> dict[str, Callable[[], object]]:
    """Ways to suppress among all the boxes of each image, whatever their classes."""
    centres, sides, scores = rows[..., :2], rows[..., 2:4], rows[..., 4:5]
    corners = np.concatenate([centres - sides / 2, centres + sides / 2], axis=-1)
    records = relay.var("records", shape=(*rows.shape[:2], 5), dtype="float16")
    counts, valid, indices = relay.vision.get_valid_counts(records, 0.0, id_index=-1, score_index=0)
    fields = {"id_index": -1, "score_index": 0, "coord_start": 1}
    kept = relay.vision.non_max_suppression(valid, counts, indices, -1, OVERLAP, **fields)
    run = relay.create_executor().evaluate(relay.Function([records], kept.astuple()))
    ways = {"relay-ir": partial(run, np.concatenate([scores, corners], axis=-1))}
    if find_spec("onnxruntime") and find_spec("onnx"):
        import onnxruntime

        inputs = {"corners": corners.astype(np.float32), "scores": scores.mT.astype(np.float32)}
        params = [relay.var(name, shape=array.shape) for name, array in inputs.items()]
        model = relay.to_onnx(relay.vision.all_class_non_max_suppression(*params, -1, OVERLAP, 0.0).astuple())
        ways["ONNX Runtime"] = partial(onnxruntime.InferenceSession(model.SerializeToString()).run, None, inputs)
    return ways


def tabulate_speed(batch: int, size: str) -> Iterator[list[str]]:
    yield ["Work", "Time", "Peer", "Its time", "Ratio"]
    half, single = (Detector(dtype).module(batch, *SIZES[size]) for dtype in ("float16", "float32"))
    images, square = (
        np.random.default_rng(0).random((batch, 3, SIDE, SIDE), np.float32),
        np.ones((2048, 2048), "float32"),
    )
    network = partial(relay.create_executor(mod=half).evaluate(), images.astype(np.float16))
    ours, compiled, blas, wide = time_tasks(
        network,
        partial(relay.create_executor(mod=half, target="native").evaluate(), images.astype(np.float16)),
        lambda: square @ square,
        partial(relay.create_executor(mod=single).evaluate(), images),
    )
    peers = {"BLAS alone": blas * function_macs(half, "main") / len(square) ** 3, "In float32": wide}
    yield from compare_times(f"YOLOv5{size} in float16, batch {batch}", ours, peers)
    yield from compare_times("The same on native", compiled, {"BLAS alone": peers["BLAS alone"]})
    ways = list_suppressions(found := network().numpy())
    ours, *others = time_tasks(*ways.values())
    yield from compare_times(
        f"Suppression among {batch} x {found.shape[1]:,} boxes", ours, dict(zip(list(ways)[1:], others))
    )


def compare_times(title: str, ours: float, peers: dict[str, float]) -> Iterator[list[str]]:
    cells = [[peer, f"{theirs:.2f} s", f"{ours / theirs:.2g}"] for peer, theirs in peers.items()] or [
        ["skipped", "", ""]
    ]
    yield [title, f"{ours:.2f} s", *cells[0]]
    yield from (["", "", *each] for each in cells[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", choices=SIZES, default="s")
    parser.add_argument("--batch", type=int, default=8)
    options = parser.parse_args()
    print(format_table(list(tabulate_speed(options.batch, options.size))))
