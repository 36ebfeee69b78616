"""TVM's names that are left out."""

import pytest

import relay


@pytest.mark.parametrize(
    ("owner", "name", "advice"),
    [(relay, "quantize", "own framework"), (relay.tir, "For", "no TE, TIR"), (relay.testing, "lstm", "relay.frontend")],
)
def test_what_is_left_out_says_what_to_use(owner, name, advice):
    with pytest.raises(AttributeError, match=f"left out on purpose: .*{advice}"):
        getattr(owner, name)
