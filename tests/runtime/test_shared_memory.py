"""Memory that a caller or a user's kernel holds is never that of a program."""

import tracemalloc

import numpy as np
import pytest
import torch
from support import run

import relay
from relay.interp.values import to_host
from relay.ir.python_values import import_array

TARGETS = ["cpu", "cuda-sim"]
PAIR = "def @main(%w: Tensor[(1), float32], %t: (Tensor[(1), float32], (Tensor[(1), float32],))) { %w + %t.0 + %t.1.0 }"
MAKERS = [lambda: np.ones(1, "float32"), lambda: torch.ones(1), lambda: [1.0], lambda: relay.nd.array(np.float32([1]))]


@pytest.mark.parametrize("method", ["numpy", "asnumpy"])
def test_numpy_gives_a_copy(method):
    for tensor in relay.nd.array(np.float32([1, 2])), relay.const([1.0, 2.0]).data, run("[1f, 2f]"):
        getattr(tensor, method)()[:] = 7
        assert tensor.tolist() == [1, 2]


def test_an_input_that_has_numpy_is_not_copied():
    tensor = relay.nd.array(np.ones(1 << 22, "float32"))
    assert np.shares_memory(tensor, to_host(tensor)) and np.shares_memory(tensor, import_array(tensor))
    first = relay.create_executor(mod=relay.parse("fn (%x: Tensor[(?), float32]) { take(%x, 0) }")).evaluate()
    first(tensor)
    tracemalloc.start()
    first(tensor)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tensor.nbytes // 4


@pytest.mark.parametrize("sequence", [tuple, list])
@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("way", ["build", "set_params", "set_input", "vm"])
def test_a_built_model_copies_all_that_it_is_given(way, make, sequence):
    mod, parts = relay.parse(PAIR), [make(), make(), make()]
    given = {"w": parts[0], "t": sequence([parts[1], sequence([parts[2]])])}
    (compiler := relay.vm.VMCompiler()).set_params(given if way == "set_params" else {})
    built = relay.build(mod, params=given if way == "build" else {})
    if way == "set_input":
        (module := relay.GraphModule(built["default"]())).set_input(**given)
    if way == "vm":
        (machine := relay.VirtualMachine(built)).set_input("main", **given)
    for part in parts:
        part[0] = 100
    if way == "set_input":
        module.run()
        assert module.get_output(0).tolist() == [3]
    else:
        compiler.lower(mod)
        machine = machine if way == "vm" else relay.VirtualMachine(built if way == "build" else compiler.get_exec())
        assert machine.run().tolist() == [3]


@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_may_use_its_buffers_again(target):
    buffer = np.zeros(2, "float32")

    @relay.register_op("shared.twice", kernel=lambda data: (np.multiply(data, 2, out=buffer), buffer))
    def twice(data):
        return relay.TupleType([data, data])

    assert run("shared.twice([1f, 1f]).0 + shared.twice([10f, 10f]).1", target=target).tolist() == [22, 22]
