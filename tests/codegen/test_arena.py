"""The memory plan."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from relay.codegen.arena import list_kept_buffers, plan_arena
from relay.codegen.plan import Buffer, Launch, Plan
from relay.cuda.device import Kernel
from relay.ir.types import TensorType

KERNEL = Kernel("k", 'extern "C" __global__ void k(float* y) { y[0] = 1; }', (1, 1, 1), (1, 1, 1))


def test_a_chain_needs_room_for_two_buffers():
    buffers = [Buffer(TensorType((1000,))) for _ in range(50)]
    assert plan_arena(pairwise(buffers), (), 256, ()).nbytes == 2 * 4096


@pytest.mark.parametrize("seed", range(10))
def test_no_buffer_is_overwritten_while_it_is_needed(seed):
    random = np.random.default_rng(seed)
    buffers = [Buffer(TensorType((size,))) for size in random.integers(1, 500, 40)]
    constant = Buffer(TensorType((9,)), np.zeros(9, "float32"))

    def steps(written, readable):
        for buffer in written:
            yield Launch(KERNEL, tuple(readable[i] for i in random.integers(len(readable), size=2)), (buffer,), ())
            readable.append(buffer)

    setup = list(steps(buffers[:10], [constant]))
    plan = Plan(buffers[10:13], buffers[-2:], list(steps(buffers[13:], [constant, *buffers[5:13]])), setup)
    kept = [constant, *list_kept_buffers(plan)]
    uses = [[(*step.reads, *step.writes) for step in part] for part in (plan.setup, plan.steps)]
    offsets, _, nbytes = plan_arena(
        [[constant], *uses[0], [*plan.inputs, *kept], *uses[1], [*plan.outputs, *kept]], (), 256, ()
    )
    memory = np.full(nbytes, None)

    def place(buffer):
        return memory[offsets[buffer] :][: buffer.type.nbytes]

    place(constant)[:] = constant
    run = [Launch(KERNEL, (), tuple(plan.inputs), ()), *plan.steps, Launch(KERNEL, tuple(plan.outputs), (), ())]
    for step in [*setup, *run, *run]:
        for buffer in step.writes:
            place(buffer)[:] = buffer
        assert all(place(buffer).tolist() == [buffer] * buffer.type.nbytes for buffer in (*step.reads, *step.writes))
    assert all((a - b) % 256 == 0 for a, b in combinations(offsets.values(), 2))
