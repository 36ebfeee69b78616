"""What the tests of generated kernels share: random tensors, and one program on two targets."""

import numpy as np
from support import assert_close, check, run

import relay
from relay.codegen.lowering import lower_region
from relay.codegen.plan import Launch
from relay.cuda.chips import DEFAULT_ARCH, get_typical_chip
from relay.cuda.loaded_plan import CudaPlan
from relay.cuda.memory import MemoryPool
from relay.cuda.schedule import CudaSchedule
from relay.cuda.tensors import DeviceTensor, Role
from relay.interp.code import APPLY, PendingStep
from relay.interp.regions import Region
from relay.interp.specialization import Input
from relay.interp.values import flatten, to_host
from relay.ir import dtypes
from relay.ir.nodes import Constant
from relay.ir.traversal import post_order


def random(*shape, dtype="float32", seed=0):
    rng = np.random.default_rng([seed, *shape])
    if dtypes.is_float(dtype):
        return rng.standard_normal(shape).astype(dtypes.to_numpy(dtype))
    if dtype == "bool":
        return rng.random(shape) < 0.5
    return rng.integers(*dtypes.integer_range(dtype), shape, dtype, endpoint=True)


def program(body, **inputs):
    """Inputs are arrays, or pairs of a shape and a dtype."""
    types = {
        name: given if isinstance(given, tuple) else (given.shape, dtypes.from_numpy(given.dtype))
        for name, given in inputs.items()
    }
    params = ", ".join(
        f"%{name}: Tensor[({', '.join(map(str, shape))}), {dtype}]" for name, (shape, dtype) in types.items()
    )
    return f"def @main({params}) {{ {body} }}"


def tuple_of(expressions):
    return f"({', '.join(expressions)},)"


def lower(function, *, weights=(), tf32=False, chip=None):
    """The CUDA plan of a checked function with no control flow. `weights` are positions among its parameters."""
    steps = [
        PendingStep(APPLY, node, None, list(node.operands), node) for node in post_order(function.body) if node.children
    ]
    region = Region(steps, [function.body], lambda node: isinstance(node, Constant))
    region.inputs = function.params
    inputs = tuple(
        Input(each.checked_type, None, at if at in weights else None) for at, each in enumerate(region.inputs)
    )
    return lower_region(region, inputs, CudaSchedule(chip or get_typical_chip(), tf32))


def plan_of(body, *, weights=(), tf32=False, arch=DEFAULT_ARCH, **inputs):
    positions = frozenset(map(list(inputs).index, weights))
    return lower(check(program(body, **inputs))["main"], weights=positions, tf32=tf32, chip=get_typical_chip(arch))


def execute(plan, device, inputs, weights):
    """The results of a plan, for which the inputs at the positions `weights` are fixed."""
    args = [DeviceTensor.from_host(device, x, Role.WEIGHT) if at in weights else x for at, x in enumerate(inputs)]
    return [to_host(result) for result in flatten(CudaPlan(plan, MemoryPool(device), None).bind(args, ())(args))]


def run_with_weights(module, target, inputs):
    """All the inputs but the first are weights. `inputs` is by name."""
    (_, first), *weights = inputs.items()
    return relay.create_executor(mod=module, target=target, params=dict(weights)).evaluate()(first)


def agrees(target, body, *, launches=None, rtol=None, **inputs):
    """Generated kernels alone compute what the interpreter does. On CUDA there are so many, if that is given."""
    text = program(body, **inputs)
    expected = run(text, **inputs)
    if target.startswith("cuda"):
        plan = plan_of(body, **inputs)
        assert all(isinstance(step, Launch) for step in plan.steps + plan.setup)
        assert launches in (None, len(plan.steps))
    elif len(inputs) > 1:
        assert_close(run_with_weights(relay.parse(text), target, inputs), expected, rtol)
    assert_close(run(text, target=target, **inputs), expected, rtol)
