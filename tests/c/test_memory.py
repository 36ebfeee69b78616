"""Random loops and branches around views and steps that write in place. A buffer that is used again too soon shows."""

import random

import numpy as np
import pytest
from support import assert_close

import relay

SQUARE = "Tensor[(4, 4), int32]"
STEPS = [
    "{0} + {1}",
    "maximum({0}, {1} * 2)",
    "transpose({0}) - {1}",
    "reverse({0}, axis=0) + {0}",
    "reshape(reshape({0}, newshape=[16]), newshape=[4, 4])",
    "strided_slice(concatenate(({0}, {1})), begin=[1], end=[5])",
    "concatenate((split({0}, indices_or_sections=2).1, split({1}, indices_or_sections=2).0))",
    "{0} - max({1}, axis=[0], keepdims=True)",
    "nn.dense({0}, {1})",
    "cumsum({0}, axis=1)",
    'scatter_nd({0}, full(2, shape=[1, 1], dtype="int64"), max({1}, axis=[0], keepdims=True), mode="add")',
]


class Writer:
    def __init__(self, seed):
        self.rng, self.count = random.Random(seed), 0

    def name_variable(self):
        self.count += 1
        return f"%v{self.count}"

    def write_block(self, names, depth, results):
        """Some `let`s, and the names of that many of the latest values."""
        lets = []
        for _ in range(self.rng.randint(1, 4) if depth else 6):
            value = self.write_value(names, depth)
            names = [*names, self.name_variable()]
            lets.append(f"let {names[-1]} = {value};")
        return "\n".join(lets), self.rng.choices(names[-4:], k=results)

    def write_value(self, names, depth):
        operands = [self.rng.choice(names[-3:]), self.rng.choice(names)]
        kind = self.rng.choice(["step", "step", "branch", "loop"]) if depth < 2 else "step"
        if kind == "step":
            return self.rng.choice(STEPS).format(*operands)
        if kind == "branch":
            arms = [f"{lets} {last}" for lets, [last] in (self.write_block(names, depth + 1, 1) for _ in range(2))]
            return f"if (sum({operands[0]}) < sum({operands[1]})) {{ {arms[0]} }} else {{ {arms[1]} }}"
        loop, left, first, second = (self.name_variable() for _ in range(4))
        lets, later = self.write_block([*names, first, second], depth + 1, 2)
        return f"""(let {loop} = fn ({left}: int32, {first}: {SQUARE}, {second}: {SQUARE}) -> {SQUARE} {{
          if ({left} == 0) {{ {first} - {second} }} else {{ {lets} {loop}({left} - 1, {", ".join(later)}) }}
        }}; {loop}(%turns, {", ".join(operands)}))"""


@pytest.mark.parametrize("seed", range(12))
def test_random_control_flow(seed):
    lets, results = Writer(seed).write_block(["%x", "%y"], 0, 3)
    module = relay.parse(f"def @main(%turns: int32, %x: {SQUARE}, %y: {SQUARE}) {{ {lets} ({', '.join(results)}) }}")
    reference, compiled = (relay.create_executor(mod=module, target=target).evaluate() for target in ("cpu", "c"))
    for turns in range(4):
        inputs = np.random.default_rng(turns).integers(-4, 5, (2, 4, 4), np.int32)
        assert_close(compiled(turns, *inputs), reference(turns, *inputs))
