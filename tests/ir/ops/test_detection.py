"""Detection operators, against cases worked by hand and overlaps found by counting cells."""

import numpy as np
import pytest
from support import apply, assert_close

import relay

# (class, score, corners). Boxes 0 and 2 overlap box 1 by a half, and box 3 is apart.
RECORDS = np.array(
    [[[0, 0.5, 0, 0, 2, 1], [0, 0.75, 2, 2, 0, 0], [1, 0.625, 0, 0, 1, 2], [0, 0.25, 5, 5, 6, 6]]], "float32"
)


def floats(values):
    return np.array(values, "float32")


def suppress(limit=-1, threshold=0.5, count=4, **attrs):
    inputs = np.array([count], "int32"), np.array([[3, 2, 1, 0]], "int32"), np.int32(limit), np.float32(threshold)
    return apply("vision.non_max_suppression", RECORDS, *inputs, **attrs)


@pytest.mark.parametrize(
    ("options", "boxes"),
    [
        ({}, [1, 2, None, 3]),
        ({"threshold": 0.51}, [1, 2, 0, 3]),
        ({"threshold": 0}, [0, 1, 2, 3]),
        ({"force_suppress": True}, [1, None, None, 3]),
        ({"id_index": -1}, [1, None, None, 3]),
        ({"invalid_to_bottom": True}, [1, 2, 3, None]),
        ({"top_k": 3}, [1, 2, None, None]),
        ({"limit": 1}, [1, None, None, None]),
        ({"count": 1}, [0, None, None, None]),
    ],
)
def test_non_max_suppression(options, boxes):
    want = [[-1] * 6 if box is None else RECORDS[0, box].tolist() for box in boxes]
    assert suppress(return_indices=False, **options).tolist() == [want]
    indices, count = suppress(**options)
    kept = [3 - box for box in boxes if box is not None]
    assert (indices.tolist(), count.tolist()) == ([kept + [-1] * (4 - len(kept))], [[len(kept)]])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"count": 5}, "valid_count is 5"), ({"coord_start": 3}, "coord_start=3"), ({"score_index": -1}, "score_index")],
)
def test_suppression_refusals(options, message):
    with pytest.raises(relay.RelayError, match=message):
        suppress(**options)


def test_get_valid_counts():
    data = floats([[[0, 0.5], [-1, 0.75], [2, 1]], [[1, 0.75], [1, 0.25], [0, 0.625]]])
    counts, boxes, indices = apply("vision.get_valid_counts", data, np.float32(0.5))
    assert counts.tolist() == [1, 2]
    assert boxes.tolist() == [[[2, 1], [-1, -1], [-1, -1]], [[1, 0.75], [0, 0.625], [-1, -1]]]
    assert indices.tolist() == [[2, -1, -1], [0, 2, -1]]


def select_by_counting_cells(boxes, scores, limit):
    cells = [{(y, x) for y in range(top, bottom) for x in range(left, right)} for top, left, bottom, right in boxes]
    kept = []
    for box in sorted(np.flatnonzero(scores > 0.2), key=lambda box: -scores[box]):
        if all(len(cells[box] & cells[other]) < 0.2345 * len(cells[box] | cells[other]) for other in kept):
            kept.append(box)
    return kept[:limit]


@pytest.mark.parametrize("seed", range(3))
def test_suppression_in_each_class(seed):
    rng = np.random.default_rng(seed)
    lows = rng.integers(0, 4, (2, 12, 2))
    boxes, scores = np.concatenate([lows, lows + rng.integers(2, 6, lows.shape)], -1), floats(rng.random((2, 3, 12)))
    want = [
        (image, label, box)
        for image, label in np.ndindex(2, 3)
        for box in select_by_counting_cells(boxes[image], scores[image, label], 4)
    ]
    inputs = floats(boxes), scores, np.int32(4), np.float32(0.2345), np.float32(0.2)
    rows, count = apply("vision.all_class_non_max_suppression", *inputs)
    assert count.tolist() == [len(want)]
    assert list(map(tuple, rows)) == want + [(0, 0, 0)] * (72 - len(want))

    second = [row for row in want if row[0] == 1]
    rows, found, counts = apply("vision.all_class_non_max_suppression", *inputs, output_format="tensorflow")
    assert list(map(tuple, rows[1, : counts[1]])) == [row[1:] for row in second]
    assert found[1, : counts[1]].tolist() == [scores[row] for row in second]

    best = sorted((row for row in second if row[1] > 0), key=lambda row: -scores[row])[:5]
    attrs = {"max_detections_per_class": 4, "max_detections": 5, "iou_threshold": 0.2345, "score_threshold": 0.2}
    inputs = floats(boxes), scores.transpose(0, 2, 1)
    corners, labels, found, counts = apply("vision.regular_non_max_suppression", *inputs, num_classes=2, **attrs)
    assert corners[1, : counts[1]].tolist() == [boxes[1, box].tolist() for _, _, box in best]
    assert labels[1, : counts[1]].tolist() == [label - 1 for _, label, _ in best]
    assert found[1, : counts[1]].tolist() == [scores[row] for row in best]


def test_multibox_prior():
    got = apply("vision.multibox_prior", np.zeros((1, 1, 1, 2), "float32"), sizes=[0.5], ratios=[1.0, 4.0])
    want = [[0.125, 0.25, 0.375, 0.75], [0, 0.375, 0.5, 0.625], [0.625, 0.25, 0.875, 0.75], [0.5, 0.375, 1, 0.625]]
    assert got.tolist() == [want]


def test_multibox_transform_loc():
    probabilities = floats([[[0.8, 0.5], [0.1, 0.2], [0.1, 0.3]]])
    shifts, anchors = floats([[0, 0, 0, 0, 1, 0, 0, np.log(4)]]), floats([[[0, 0, 1, 1], [0, 0.25, 0.5, 0.75]]])
    attrs = {"threshold": 0.25, "variances": [0.5] * 4}
    detections, count = apply("vision.multibox_transform_loc", probabilities, shifts, anchors, **attrs)
    assert_close(detections, floats([[[1, 0.3, 0.25, 0, 0.75, 1], [0] * 6]]))
    assert count.tolist() == [1]
    detections, count = apply("vision.multibox_transform_loc", probabilities, shifts, anchors, keep_background=True)
    assert_close(detections[0, :, :2], floats([[0, 0.8], [0, 0.5]]))
    assert count.tolist() == [2]


@pytest.mark.parametrize(("iou_loss", "left"), [(False, 4), (True, 4.5)])
def test_proposal(iou_loss, left):
    # The anchors are cells of 4 pixels in a row. The first is moved onto the second, which then suppresses it.
    scores, deltas = floats([[[[0, 0, 0]], [[0.5, 0.75, 0.25]]]]), np.zeros((1, 4, 1, 3), "float32")
    deltas[0, :, 0, 0] = (4, 0, 4, 0) if iou_loss else (1, 0, 0, 0)
    deltas[0, 0, 0, 1] = left - 4
    attrs = {"scales": [1.0], "ratios": [1.0], "feature_stride": 4, "rpn_post_nms_top_n": 3, "rpn_min_size": 1}
    got = apply("vision.proposal", scores, deltas, floats([[4, 12, 1]]), iou_loss=iou_loss, **attrs)
    assert got.tolist() == [[0, left, 0, 7, 3], [0, 8, 0, 11, 3], [0, left, 0, 7, 3]]


def test_yolo_reorg_treats_each_image_alike():
    got = apply("vision.yolo_reorg", np.arange(32).reshape(2, 4, 2, 2), stride=2)
    first = [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]
    assert got.shape == (2, 16, 1, 1)
    assert got.ravel().tolist() == first + [16 + value for value in first]
