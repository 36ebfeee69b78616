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


def test_renaming_keeps_equality_and_hash():
    for seed in SEEDS:
        first, second = Generator(seed, naming=1).module(), Generator(seed, naming=2).module()
        assert relay.structural_equal(first, second)
        assert relay.structural_hash(first) == relay.structural_hash(second)


def test_any_change_breaks_equality():
    for seed in SEEDS:
        generator = Generator(seed)
        original = generator.module()
        changed = Generator(seed, change=seed % generator.choices).module()
        assert not relay.structural_equal(original, changed), seed
        assert relay.structural_hash(original) != relay.structural_hash(changed)


@pytest.mark.parametrize(
    ("left", "right", "is_equal"),
    [
        ("%0 = -(1); (%0, %0)", "(-(1), -(1))", False),
        ("%0 = 1; (%0, %0)", "(1, 1)", True),
        ("%0 = (1, 2); %1 = %0.0; (%1, %1)", "%0 = (1, 2); (%0.0, %0.0)", True),
        ("0f", "-0f", False),
        ("nanf", "nanf", True),
        ("1", "1i64", False),
        ("fn (%x) { %x }", "fn (%x: int32) { %x }", False),
        ("fn [A, B](%x: A) { %x }", "fn [B, A](%x: B) { %x }", True),
        ("fn [A, B](%x: A) { %x }", "fn [A, B](%x: B) { %x }", False),
        ("fn (%x: Tensor[(n, n), int8]) { %x }", "fn (%x: Tensor[(m, m), int8]) { %x }", True),
        ("fn (%x: Tensor[(n, n), int8]) { %x }", "fn (%x: Tensor[(n, m), int8]) { %x }", False),
    ],
)
def test_what_equality_counts(left, right, is_equal):
    assert relay.structural_equal(relay.parse(left), relay.parse(right)) == is_equal


def test_free_variables_must_be_the_same_unless_mapped():
    x, y = relay.Var("x"), relay.Var("x")
    assert relay.structural_equal(-x, -x) and not relay.structural_equal(-x, -y)
    assert relay.structural_equal(-x, -y, map_free_vars=True)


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
