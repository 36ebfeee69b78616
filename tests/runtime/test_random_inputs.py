"""What `--fill` makes up, and when it must not."""

import numpy as np
import pytest
from support import check

from relay.cli.main import main
from relay.runtime.random_inputs import generate_inputs

LAYER = "def @main(%x: float32, %fc_weight: Tensor[(2), float32], %fc_bias: Tensor[(2), float32]) {{ {} }}"
PAIR = np.float32([5, 6])


def run_filling(folder, **tensors):
    (folder / "m.relay").write_text(LAYER.format("%x * %fc_weight + %fc_bias"))
    np.savez(folder / "w.npz", fc_weight=PAIR, **tensors)
    return main(["run", str(folder / "m.relay"), "--inputs", str(folder / "w.npz"), "--fill", "ones"])


@pytest.mark.parametrize("name", ["fc_bais", "FC_BIAS", "fc.bias", "fc_b", "bias", "module.classifier.head.fc.bias"])
def test_a_misspelt_weight_is_not_made_up(name, tmp_path, capsys):
    assert run_filling(tmp_path, **{name: PAIR}) == 1
    message = capsys.readouterr().err
    assert "'fc_bias'" in message and repr(name) in message


def test_a_misspelt_weight_may_have_a_wrong_shape_too(tmp_path):
    assert run_filling(tmp_path, fc_bais=PAIR[None]) == 1


def test_other_tensors_in_a_file_are_ignored(tmp_path, capsys):
    assert run_filling(tmp_path, running_mean=PAIR, step=np.float32(3), **{"pooler.fc.bias": np.ones(3)}) == 0
    assert capsys.readouterr().out.strip() == "[6f, 7f]"


def random_input(dtype, body):
    return generate_inputs(check(f"def @main(%x: Tensor[(4000), {dtype}]) {{ {body} }}"), ["x"], "random")["x"]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_narrow_integers_cover_their_range(dtype):
    data, bounds = random_input(dtype, "%x"), np.iinfo(dtype)
    counts, _ = np.histogram(data, 8, (bounds.min, bounds.max + 1))
    assert data.dtype == dtype and counts.min() > 400


@pytest.mark.parametrize(
    ("dtype", "body", "greatest"),
    [
        ("int32", "%x", 1),
        ("int64", "%x", 1),
        ("uint8", 'gather([1f, 2f], reshape(cast(%x, dtype="int32"), newshape=[-1]), axis=0)', 1),
        ("int16", 'let %f = fn (%i) { take(ones(shape=[300], dtype="int8"), %i) }; %f(%x)', 1),
        ("uint8", 'take(ones(shape=[256], dtype="int8"), %x)', 255),
        ("uint8", "take([1f, 2f], argmax(%x))", 255),
    ],
)
def test_what_may_be_an_index_stays_valid(dtype, body, greatest):
    assert random_input(dtype, body).max() == greatest
