"""Random programs and values survive printing and parsing, and damaged text gives an error."""

import contextlib
import pickle
import random
import re

import numpy as np
import pytest
from programs import Generator, random_tensor
from support import run

import relay
from relay.interp.display import show
from relay.ir import dtypes

SEEDS = range(150)


def result(module):
    return [each.tobytes() for each in relay.create_executor(mod=module).evaluate()(3, -4)]


def test_programs_survive_print_and_parse():
    for seed in SEEDS:
        module = Generator(seed).module()
        for original in (module, relay.transform.InferType()(module)):
            parsed = relay.parse(original.astext().encode())
            relay.assert_structural_equal(parsed, original)
            assert relay.structural_hash(parsed) == relay.structural_hash(original)
            assert relay.parse(parsed.astext()).astext() == parsed.astext()
        assert parsed["main"].params[0].name_hint == module["main"].params[0].name_hint
        assert result(parsed) == result(module) == result(pickle.loads(pickle.dumps(module)))


@pytest.mark.parametrize("dtype", dtypes.RUNNABLE)
def test_values_survive_exactly(dtype):
    rng = random.Random(dtype)
    for _ in range(40):
        array = random_tensor(rng, dtype)
        again = relay.parse_expr(relay.Constant(array).astext()).data
        assert (again.dtype, again.shape, again.tobytes()) == (array.dtype, array.shape, array.tobytes())
        with np.errstate(all="ignore"):
            has_nan = np.isnan(array.astype(np.float64)).any()
        if not has_nan:  # A displayed NaN does not show its payload.
            pasted = run(show(array))
            assert (pasted.dtype, pasted.shape, pasted.tobytes()) == (array.dtype, array.shape, array.tobytes())


def damaged(text, rng):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(pieces))
        other = rng.choice(
            [*rng.choices(pieces, k=8), "0", "-1", "99", "None", "?", "[", '"', "\\", "meta[A][0]", "()"]
        )
        pieces[at : at + 1] = rng.choice([[], [other], [pieces[at], other], [other, pieces[at]]])
    return "".join(pieces[: rng.randrange(len(pieces))] if rng.random() < 0.05 else pieces)


def test_damaged_text_gives_a_relay_error_and_nothing_else():
    refused = 0
    for seed in range(60):
        text, rng = relay.transform.InferType()(Generator(seed).module()).astext(), random.Random(seed)
        for _ in range(20):
            try:
                module = relay.parse(damaged(text, rng))
            except relay.RelayError as error:
                refused += bool(str(error))
                continue
            assert relay.structural_equal(relay.parse(module.astext()), module)
            with contextlib.suppress(relay.RelayError):
                relay.create_executor(mod=module).evaluate()(1, 2)
    assert 300 < refused < 1200
