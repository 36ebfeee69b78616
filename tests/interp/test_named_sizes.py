"""Sizes that meet one named dimension are compared when the program runs."""

import numpy as np
import pytest
from pass_checks import EVERY_PASS

import relay

N, ANY = "Tensor[(n), float32]", "Tensor[(?), float32]"
THREE, ONE = np.float32([1, 2, 3]), np.float32([10])


def run(text, x, y, target="cpu", change=lambda module: module):
    module = change(relay.parse(text.replace("MAIN", f"def @main(%x: {ANY}, %y: {ANY})")))
    return relay.create_executor(mod=module, target=target).evaluate()(x, y).numpy().tolist()


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize(
    ("text", "blamed"),
    [
        (f"def @f(%a: {N}, %b: {N}) {{ %a + %b }} MAIN {{ @f(%x, %y) }}", "argument 2"),
        (f"def @f(%p: ({N}, {N})) {{ %p.0 + %p.1 }} MAIN {{ @f((%x, %y)) }}", "argument 1"),
        (f"def @f<T>(%p: (T, {N}), %b: {N}) {{ %p.1 + %b }} MAIN {{ @f(((1, 2), %x), %y) }}", "argument 2"),
        (f"MAIN {{ (fn (%a: {N}, %b: {N}) {{ %a + %b }})(%x, %y) }}", "argument 2"),
        (f"MAIN {{ let %f: fn ({ANY}, {ANY}) -> {ANY} = fn (%a: {N}, %b: {N}) {{ %a + %b }}; %f(%x, %y) }}", "%b"),
        (f"def @f(%a: {N}, %b: {ANY}) -> {N} {{ %b }} MAIN {{ %x + @f(%x, %y) }}", "the result"),
        (
            f"def @g(%c: {ANY}) {{ %c }} def @f(%a: {N}, %b: {ANY}) -> {N} {{ @g(%b) }} MAIN {{ %x + @f(%x, %y) }}",
            "the result",
        ),
        (f"def @f(%a: {N}, %b: {ANY}) {{ let %c: {N} = %b; %a + %c }} MAIN {{ @f(%x, %y) }}", "%c"),
        (f"MAIN {{ let %a: {N} = %x; let %b: {N} = %y; %a + %b }}", "%b"),
        (f"MAIN {{ let %a: {N} = %x; (fn (%b: {N}) {{ %a + %b }})(%y) }}", "%b"),
        (f"MAIN {{ let %a: {N} = %x; let %r = ref(%a); ref_write(%r, %y); %a + ref_read(%r) }}", "the value written"),
        (f"type P {{ Both({N}, {N}) }} MAIN {{ match (Both(%x, %y)) {{ Both(%a, %b) => %a + %b }} }}", "argument 2"),
    ],
)
def test_sizes_that_meet_one_name_must_agree(text, blamed, target):
    assert run(text, THREE, THREE, target) == [2, 4, 6]
    with pytest.raises(relay.RelayRuntimeError, match=f"{blamed} must be .*, where n is 3, but is .*Tensor..1."):
        run(text, THREE, ONE, target)


@pytest.mark.parametrize(
    "text",
    [
        f"def @f(%a: {N}) {{ let %b: {N} = -%a; -%b }} MAIN {{ @f(%x) + @f(%y) }}",
        f"def @f(%a: {ANY}) -> {N} {{ %a }} MAIN {{ @f(%x) + @f(%y) }}",
        f"MAIN {{ let %a: {N} = %x; let %f = fn (%b: {N}) {{ abs(%b) }}; %f(%a) + %f(%y) }}",
    ],
)
def test_each_call_has_sizes_of_its_own(text):
    assert run(text, THREE, ONE, "cuda-sim") == [11, 12, 13]
    for change in EVERY_PASS.values():
        assert run(text, THREE, ONE, change=change) == [11, 12, 13]


def test_the_result_of_a_tail_call_is_checked():
    text = f"def @g(%a: {ANY}) {{ %a }} def @f(%a: {ANY}) -> Tensor[(3), float32] {{ @g(%a) }} MAIN {{ @f(%y) }}"
    with pytest.raises(relay.RelayRuntimeError, match="the result must be"):
        run(text, THREE, ONE)
