"""Structural equality and hash."""

import pytest
from programs import Generator

import relay

SEEDS = range(150)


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
