"""Unrolled steps become a loop with the same results, and C that does not grow with them."""

import re

import numpy as np
import pytest
from support import assert_close, check

import relay
from relay.c.processors import CORES
from relay.c.rolling import roll_loops
from relay.c.source import SourcePrinter
from relay.c.tracing import lower_main
from relay.ir.nodes import Function
from relay.ir.traversal import post_order

ROWS = {
    "split": "squeeze(%rows.{t}, axis=[1])",
    "slice": "reshape(strided_slice(%x, begin=[0, {t}, 0], end=[2, {u}, 4]), newshape=[2, 4])",
    "take": "take(%x, {t}, axis=1)",
}
STEPS = {
    "plain": "clip(nn.dense({before}, %w) + {row} * 3, a_min=-99, a_max=99)",
    "two_back": "clip(nn.dense({before}, %w) - {earlier} + {row}, a_min=-99, a_max=99)",
    "masked": "where({t} < %n, clip(nn.dense({before}, transpose(%w)) + {row}, a_min=-99, a_max=99), {before})",
    "stateless": "abs(nn.dense({row}, %w) * 2 - 1)",
}
RESULTS = {
    "last": lambda names: names[-1],
    "stack": lambda names: f"stack(({', '.join(names)},), axis=1)",
    "concatenate": lambda names: f"concatenate(({', '.join(names)},), axis=-1)",
    "reversed": lambda names: f"stack(({', '.join(names[::-1])}, %h), axis=-1)",
    "wrapped": lambda names: f"stack(({', '.join(names[::-1])}, {names[-1]}), axis=0)",
    "both": lambda names: f"({RESULTS['stack'](names)}, {RESULTS['reversed'](names)}, {names[3]}, {names[-1]})",
}


def unroll(length, times, row="take", step="plain", result="stack", odd=None):
    """A recurrence on integers, with a step for each of `times`. At the step `odd`, it subtracts 1."""
    names, lines = ["%h", "%h"], [f"%rows = split(%x, indices_or_sections={length}, axis=1);"] * (row == "split")
    for number, t in enumerate(times):
        fields = {"t": t, "row": ROWS[row].format(t=t, u=t + 1), "before": names[-1], "earlier": names[-2]}
        lines.append(f"%{number} = {STEPS[step].format(**fields)}{' - 1' * (number == odd)};")
        names.append(f"%{number}")
    head = f"%x: Tensor[(2, {length}, 4), int32], %h: Tensor[(2, 4), int32], %w: Tensor[(4, 4), int32], %n: int32"
    return f"def @main({head}) {{ {' '.join(lines)} {RESULTS[result](names[2:])} }}".replace("%rows", "%9999")


def roll_and_compare(text, target="cpu"):
    """The function with its loops, once it is seen to give what the text does."""
    module, random = check(text), np.random.default_rng(0)
    inputs = [random.integers(-9, 10, each.checked_type.shape, np.int32) for each in module["main"].params[:-1]]
    rolled = roll_loops(module["main"], {})
    run = relay.create_executor(mod=relay.IRModule.from_expr(rolled) if target == "cpu" else module, target=target)
    assert_close(run.evaluate()(*inputs, 7), relay.create_executor(mod=module).evaluate()(*inputs, 7))
    return rolled


def count_loops(function):
    return sum(isinstance(node, Function) for node in post_order(function.body))


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("row", "stride"), [("split", 1), ("slice", -1), ("take", 2)])
def test_the_loop_does_not_grow_with_the_steps(row, stride, step, result):
    texts = (unroll(length, range(length)[::stride], row, step, result) for length in (60, 80))
    short, long = (len(post_order(roll_and_compare(text))) for text in texts)
    assert short == long


@pytest.mark.parametrize("odd", [0, 1, 14, 28, 29])
def test_a_step_that_differs_stays_out_of_the_loops(odd):
    assert count_loops(roll_and_compare(unroll(30, range(30), odd=odd))) >= 1 + (odd == 14)


def test_offsets_must_move_evenly():
    assert not count_loops(roll_and_compare(unroll(40, [n * n % 37 for n in range(30)], result="last")))


def test_steps_do_not_leave_their_branches():
    """The later steps would divide by zero."""
    body = "%12"
    for t in reversed(range(12)):
        body = f"%{t + 1} = (%{t} * 3 + take(%x, {t})) / (%n - {t}); if (%n > {t + 1}) {{ {body} }} else {{ %{t + 1} }}"
    assert not count_loops(roll_and_compare(f"def @main(%x: Tensor[(12), int32], %n: int32) {{ %0 = %n + 1; {body} }}"))


def test_c_gives_the_same_integers():
    roll_and_compare(unroll(30, range(30), "split", "two_back", "both"), "c")


def measure_c(module, params):
    """The lines of code, the bytes of constants, and the layers."""
    state = relay.ir.state.find_state(module["main"])
    weights = {name: value for name, value in params.items() if name not in {each.name_hint for each in state}}
    program = lower_main(relay.transform.InferType()(module), weights, CORES["cortex-m4"])
    statements = len(re.findall(";", SourcePrinter(program, "model").print_source()))
    return statements, sum(each.nbytes for each in program.constants), len(program.launches)


@pytest.mark.parametrize(
    "name",
    [
        "UNIDIRECTIONAL_SEQUENCE_LSTM-int8",
        "UNIDIRECTIONAL_SEQUENCE_LSTM/int8_weights-float32",
        "UNIDIRECTIONAL_SEQUENCE_RNN-float32",
        "BIDIRECTIONAL_SEQUENCE_LSTM-float32",
        "WHILE/tensor_list-float32",
    ],
)
def test_a_tflite_layers_c_does_not_grow(name):
    pytest.importorskip("tflite")
    from tflite_cases import CASES
    from tflite_files import file_of, in_relay

    (case,) = (each for each in CASES if str(each) == name)
    (short, runs), (long, _) = (case.drawn(1, length=length) for length in (10, 40))
    first, second = (measure_c(*relay.frontend.from_tflite(file_of(*graphs))) for graphs in (short, long))
    assert first == second
    trial = file_of(*short), len(short[0].outputs), runs
    assert_close(tuple(in_relay(*trial, target="c")[-1]), in_relay(*trial)[-1])


@pytest.mark.parametrize(("layer", "gates"), [("GRU", 3), ("LSTM", 4)])
def test_an_onnx_layers_c_does_not_grow(layer, gates):
    onnx = pytest.importorskip("onnx")

    def measure(length):
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
            g (float[{length}, 1, 3] x, float[2, {4 * gates}, 3] w, float[2, {4 * gates}, 4] r)
            => (float[{length}, 2, 1, 4] y)
            {{ y = {layer} <hidden_size = 4, direction = "bidirectional"> (x, w, r) }}""")
        return measure_c(*relay.frontend.from_onnx(model))

    assert measure(10) == measure(50)
