"""What the tests of generated kernels share: random tensors, and one program on two targets."""

import numpy as np
from support import assert_close, check, run

from relay.cuda.chips import DEFAULT_ARCH, typical
from relay.cuda.loaded import LoadedPlan
from relay.cuda.lowering import lower
from relay.cuda.memory import Pool
from relay.cuda.plan import Launch
from relay.cuda.tensors import DeviceTensor, on_host
from relay.ir import dtypes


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


def plan_of(body, *, weights=(), tf32=False, arch=DEFAULT_ARCH, **inputs):
    positions = frozenset(map(list(inputs).index, weights))
    return lower(check(program(body, **inputs))["main"], weights=positions, tf32=tf32, chip=typical(arch))


def execute(plan, device, inputs, weights, types):
    """The results of a plan, for which the inputs at the positions `weights` are fixed."""
    fixed = {at: DeviceTensor.from_host(device, inputs[at]) for at in weights}
    return [on_host(result) for result in LoadedPlan(plan, fixed, Pool(device), None).run(inputs, types)]


def agrees(target, body, *, launches=None, rtol=None, **inputs):
    """Generated kernels alone, and so many if that is given, compute what the interpreter does."""
    plan = plan_of(body, **inputs)
    assert all(isinstance(step, Launch) for step in plan.steps + plan.setup)
    assert launches in (None, len(plan.steps))
    text = program(body, **inputs)
    assert_close(run(text, target=target, **inputs), run(text, **inputs), rtol)
