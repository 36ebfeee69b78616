"""One compilation serves all values of a size, once that has changed."""

import pytest
from kernel_targets import is_stand_alone
from support import assert_close
from varying_programs import DECODER, DECODER_WEIGHTS, PROGRAMS, make_decoder_inputs

import relay
from relay.interp.runner import RegionBackend


@pytest.fixture(autouse=True)
def _only_regions(target):
    if is_stand_alone(target):
        pytest.skip("stand-alone C is compiled for the shapes of each call")


def watch(text, target, **params):
    """A function that runs on the target and checks its result, and the list of the plans that it has made."""
    module, plans = relay.parse(text), []
    executor = relay.create_executor(mod=module, target=target, params=params)
    backend, plan_region = executor.backend, executor.backend.plan_region
    assert isinstance(backend, RegionBackend)
    backend.plan_region = lambda *args: plans.append(plan_region(*args)) or plans[-1]
    ours, reference = executor.evaluate(), relay.create_executor(mod=module, params=params).evaluate()
    return lambda *inputs: assert_close(ours(*inputs), reference(*inputs)), plans


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_second_plan_serves_every_size(target, name):
    text, make_inputs = PROGRAMS[name]
    run, plans = watch(text, target)
    for size in (6, 9, 3, 4, 5, 8, 16, 20, 24, 33, 64, 131):
        run(*make_inputs(size))
    assert len(plans) == 2


def test_a_decoder_compiles_nothing_after_its_first_tokens(target):
    run, plans = watch(DECODER, target, **DECODER_WEIGHTS)
    for new, past in [(5, 0), *((1, past) for past in (*range(5, 12), 31, 32, 64, 300))]:
        run(*make_decoder_inputs(new, past))
    assert len(plans) == 2
    for new, past in [(7, 3), (4, 8), (2, 70), (40, 40), (32, 2)]:
        run(*make_decoder_inputs(new, past))
    assert len(plans) == 3


def test_sizes_that_do_not_fit_are_still_refused(target):
    run, _ = watch(DECODER, target, **DECODER_WEIGHTS)
    for past in (5, 6, 7):
        run(*make_decoder_inputs(1, past))
    x, cache, mask = make_decoder_inputs(1, 9)
    with pytest.raises(relay.RelayError, match=r"(?s):10:.*broadcast"):
        run(x, cache, mask[1:])


def test_an_operator_that_needs_the_number_is_compiled_for_each(target):
    text, make_inputs = PROGRAMS["elementwise"]
    run, plans = watch(
        text.replace("tanh(%x) * %x", "sliding_window(%x, axis=0, window_shape=[2, 2], strides=[1, 1])"), target
    )
    for size in (6, 9, 3):
        run(*make_inputs(size))
    assert len(plans) == 3
