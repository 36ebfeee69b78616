"""What an executor gives can be pickled and copied, whether or not it has run."""

import copy
import pickle

import numpy as np
import pytest

import relay

POWER = """def @power(%x: Tensor[(2), float32], %n: int32) -> Tensor[(2), float32] {
  if (%n == 0) { ones_like(%x) } else { %x * @power(%x, %n - 1) }
}
def @main(%n: int32, %w: Tensor[(2), float32]) { @power(abs(%w) * 1f, %n) + 0f }"""
WEIGHTS = {"w": np.float32([2, -3])}


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_function_and_its_executor(target, duplicate):
    executor = relay.create_executor(mod=relay.parse(POWER), target=target, params=WEIGHTS)
    function = executor.evaluate()
    for _ in range(2):
        for each in duplicate(function), duplicate(executor).evaluate(), function:
            assert each(3).tolist() == [8, 27]
        function = duplicate(function)
        function(1)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_closure_takes_what_it_captured_along(target):
    text = """fn (%x: float32) {
      let %total = ref(exp(%x));
      let %add = fn (%n: int32) -> float32 {
        if (%n == 0) { ref_read(%total) } else { ref_write(%total, ref_read(%total) + 1f); %add(%n - 1) }
      };
      (%add, fn (%n: int32) { -%add(%n) })
    }"""
    add, negated = relay.create_executor(mod=relay.parse(text), target=target).evaluate()(0)
    assert add(2) == 3
    assert (pickled(add)(1), pickled(negated)(2), add(0)) == (4, -5, 3)


def test_a_built_model_keeps_its_inputs():
    built = relay.build(relay.parse(POWER), params=WEIGHTS)
    module, machine = relay.GraphModule(built["default"]()), relay.VirtualMachine(built)
    module.run(n=2), machine.run(2)
    (twin := pickled(module)).run()
    assert twin.get_output(0).tolist() == pickled(machine).run().tolist() == [4, 9]
