"""Sizes and bounds that a run computes. Values are worked by hand or with NumPy."""

import numpy as np
import pytest
from support import ROOT, assert_close

pytest.importorskip("tflite")

from tflite_cases import CASES
from tflite_files import Graph, Layer, Tensor, constant, example, file_of, in_litert, in_relay, run_layers

import relay

_VECTOR, _ROWS = np.float32([1, 2, 3]), np.float32([[1, 2], [3, 4], [5, 6]])
LAYERS = {  # The inputs, of which tensors are constants, and then the outputs.
    "BROADCAST_TO": ([_VECTOR, [2, 3]], [[[1, 2, 3]] * 2]),
    "EXPAND_DIMS": ([_VECTOR, np.int32(1)], [[[1], [2], [3]]]),
    "FILL": ([[3], np.float32(7)], [[7, 7, 7]]),
    "MIRROR_PAD": ([_VECTOR, [[2, 1]]], [[3, 2, 1, 2, 3, 2]]),
    "ONE_HOT": ([[[2, 0]], np.int32(3), np.float32(7), np.float32(1)], [[[[1, 7]], [[1, 1]], [[7, 1]]]]),
    "PAD": ([_ROWS, [[0, 1], [1, 0]]], [[[0, 1, 2], [0, 3, 4], [0, 5, 6], [0, 0, 0]]]),
    "PADV2": ([_VECTOR, [[1, 0]], np.float32(9)], [[9, 1, 2, 3]]),
    "RESHAPE": ([_ROWS, [2, 3]], [[[1, 2, 3], [4, 5, 6]]]),
    "RESHAPE/empty": ([_ROWS[:0], [5, 0]], [[[]] * 5]),
    "SCATTER_ND": ([[[0], [2], [0]], _VECTOR, [4]], [[4, 0, 2, 0]]),
    "SEGMENT_SUM": ([_VECTOR, [0, 0, 2]], [[3, 0, 3]]),
    "SEGMENT_SUM/rows": ([_ROWS, [0, 1, 1]], [[[1, 2], [8, 10]]]),
    "SLICE": ([_ROWS, [1, 0], [2, -1]], [[[3, 4], [5, 6]]]),
    "SPARSE_TO_DENSE": ([[0, 1, 3], [5], _VECTOR, np.float32(9)], [[1, 2, 9, 3, 9]]),
    "SPLIT_V": ([_VECTOR, [-1, 0, 1], constant(0)], [[1, 2], [], [3]]),
    "STRIDED_SLICE": ([_ROWS, [0, -1], [3, -3], constant([2, -1])], [[[2, 1], [6, 5]]]),
    "STRIDED_SLICE/strides": ([_ROWS, [0, -1], [3, -3], [2, -1]], [[[2, 1], [6, 5]]]),
    "TILE": ([_VECTOR, [2]], [[1, 2, 3, 1, 2, 3]]),
    "TOPK_V2": ([_VECTOR, np.int32(2)], [[3, 2], [2, 1]]),
    "TOPK_V2/none": ([_VECTOR, np.int32(0)], [[], []]),
    "UNSORTED_SEGMENT_SUM": ([_ROWS, [2, -1, 2], np.int32(3)], [[[0, 0], [0, 0], [6, 8]]]),
}
OUTPUTS = {
    "an example": lambda shape: example([1] * len(shape), [-1] * len(shape)),
    "an example along one axis": lambda shape: example([1, *shape[1:]], [-1, *shape[1:]]),
    "left out": lambda shape: Tensor([]),
    "stated": Tensor,
}


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("name", LAYERS)
def test_an_output_has_the_computed_shape(name, output):
    given, expected = LAYERS[name]
    given = [np.int32(each) if isinstance(each, list) else each for each in given]
    inputs = [each if isinstance(each, Tensor) else Tensor(each.shape, each.dtype.name) for each in given]
    layer = Layer(name.split("/")[0], inputs, [OUTPUTS[output](np.shape(each)) for each in expected])
    layer.outputs[-1].dtype = "int32" if "TOPK" in name else "float32"
    results = run_layers(layer, *(each for each in given if not isinstance(each, Tensor)))
    assert [each.tolist() for each in results] == expected
    if output == "stated" and name != "TILE":
        assert relay.frontend.from_tflite(file_of(Graph(layer)))[0]["main"].ret_type.is_static


def test_stated_shapes_do_not_hold_for_an_input_of_another_shape():
    sizes = Tensor([1], "int32")
    layers = [
        Layer("SHAPE", [Tensor([1], name="x")], sizes),
        Layer("FILL", [sizes, constant(7, "float32")], Tensor([1])),
    ]
    assert run_layers(layers, _VECTOR, shape_dict={"x": [-1]})[0].tolist() == [7, 7, 7]


_RESIZES = [case for case in CASES if case.name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", _RESIZES, ids=str)
def test_an_image_is_resized_to_a_computed_size_as_in_litert(case, seed):
    (graph,), ((image,), *_) = case.drawn(seed)
    (layer,) = graph.layers
    size, layer.inputs[1] = layer.inputs[1].data, Tensor([2], "int32")
    layer.inputs[0].name, layer.outputs[0].extra = "x", {"shape_signature": np.int32([2, -1, -1, 3])}
    trial = file_of(Graph(layer)), 1, [[image, size]]
    assert_close(in_relay(*trial, shape_dict={"x": (2, -1, -1, 3)})[0][0], in_litert(*trial)[0][0])


def test_a_convolution_follows_computed_padding():
    padded, weight = example([1, 1, 1, 1], [1, -1, -1, 1]), constant(np.ones((1, 1, 2, 1)), "float32")
    layers = [
        Layer("PAD", [Tensor([1, 1, 3, 1]), Tensor([4, 2], "int32")], padded),
        Layer("CONV_2D", [padded, weight], Tensor([]), "Conv2D", padding=1, stride_h=1, stride_w=2),
    ]
    (sums,) = run_layers(layers, _VECTOR.reshape(1, 1, 3, 1), np.int32([[0, 0], [0, 0], [1, 2], [0, 0]]))
    assert sums.ravel().tolist() == [1, 5, 0]


@pytest.mark.parametrize(("shape", "taken"), [(None, "1, 1, 1, 1"), ((1, -1, -1, -1), r"1, \?, \?, \?")])
def test_an_error_about_a_shape_names_the_flag(shape, taken):
    image = example([1, 1, 1, 1], [1, -1, -1, 1])
    image.name, weight = "x", constant(np.ones((1, 3, 3, 1)), "float32")
    layer = Layer("CONV_2D", [image, weight], Tensor([]), "Conv2D", padding=1, stride_h=1, stride_w=1)
    with pytest.raises(relay.RelayError, match=rf"x is taken to be \({taken}\), .* --shape x="):
        relay.frontend.from_tflite(file_of(Graph(layer)), shape and {"x": shape})


def test_an_input_of_another_size_names_the_flag(command):
    np.save("five.npy", np.zeros((5, 8, 8, 1), np.int8))
    arguments = "run", ROOT / "examples/stripes.tflite", "--input", "image=five.npy"
    assert "--shape image=5,8,8,1" in command(*arguments)[2]
    assert command(*arguments, "--shape", "image=5,8,8,1")[0] == 0


def random_subscript(random, shape, is_offset):
    """Python's subscript, and TFLite's begin, end, strides and masks for it."""
    kinds = random.choice(["slice", "shrink_axis"], len(shape), p=[0.75, 0.25]).tolist()
    entries = list(zip(kinds, shape))
    start, stop = sorted(random.integers(0, len(shape) + 1, 2))
    entries[start:] = [("ellipsis", 1), *entries[stop:]] if random.random() < 0.3 else entries[start:stop]
    if random.random() < 0.3 or not entries:
        entries.insert(random.integers(len(entries) + 1), ("new_axis", 1))
    subscript, rows, masks = [], [], {}
    for entry, (kind, size) in enumerate(entries):
        begin, end, step = *random.integers(-size - 2, size + 3, 2).tolist(), int(random.choice([1, 1, 2, -1, -2]))
        marked = [kind] if kind != "slice" else [each for each in ("begin", "end") if random.random() < 0.2]
        if kind == "slice":
            subscript.append(slice(None if "begin" in marked else begin, None if "end" in marked else end, step))
            first, last, _ = subscript[-1].indices(size)
            end = last - first if is_offset else end
        else:
            begin, step = int(random.integers(-size, size)), 1
            subscript.append({"shrink_axis": begin, "ellipsis": ..., "new_axis": None}[kind])
        rows.append((begin, end, step))
        masks |= {f"{each}_mask": masks.get(f"{each}_mask", 0) | 1 << entry for each in marked}
    return tuple(subscript), *np.int32(rows).T, masks


@pytest.mark.parametrize("is_offset", [False, True], ids=["ends", "offsets"])
@pytest.mark.parametrize("computed", ["", "begin", "begin end", "shape"])
@pytest.mark.parametrize("rounding", ["tflite", "tvm"])
def test_a_strided_slice_is_pythons(rounding, computed, is_offset):
    random, data = np.random.default_rng(0), np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    for _ in range(40):
        subscript, begin, end, strides, masks = random_subscript(random, data.shape, is_offset)
        bounds = {"begin": begin, "end": end}
        inputs = [Tensor(each.shape, "int32") if name in computed else constant(each) for name, each in bounds.items()]
        inputs = Tensor([-1] * 3 if computed == "shape" else data.shape), *inputs, constant(strides)
        layer = Layer("STRIDED_SLICE", inputs, Tensor([]), "StridedSlice", offset=is_offset, **masks)
        (result,) = run_layers(layer, data, *(bounds[name] for name in bounds if name in computed), rounding=rounding)
        np.testing.assert_array_equal(result, data[subscript], str(subscript), strict=True)
