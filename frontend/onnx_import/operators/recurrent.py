"""Recurrent layers. The inputs' share of every step is one product, made before the loop."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from relay.frontend.onnx_import.control import Round, build_loop, list_leaves
from relay.frontend.onnx_import.operators.activations import make_activation
from relay.frontend.onnx_import.operators.products import dense
from relay.frontend.onnx_import.operators.runtime_quantization import dynamic_quantize_mat_mul
from relay.frontend.onnx_import.table import converts, converts_runtime
from relay.frontend.onnx_import.tensors import cut, full, move_axis, stack, take, transpose, unsqueeze, where
from relay.frontend.onnx_import.values import Item, OptionalExpr, ShapedExpr, expect, op
from relay.ir.attrs import Floats
from relay.ir.dims import may_equal

Activation = Callable[[ShapedExpr], ShapedExpr]
_UNROLLED_STEPS = 128


class _Cell(NamedTuple):
    """What a step has besides its state, for one direction."""

    weight: ShapedExpr
    bias: OptionalExpr
    peepholes: OptionalExpr
    quantization: list[ShapedExpr]
    """The weight's scale and zero point, if it has them."""
    activations: list[Activation]
    clip: Activation

    def recurrence(self, hidden: ShapedExpr, start: int, stop: int) -> ShapedExpr:
        """The hidden state's share of the gates from `start` to `stop`."""
        size = self.weight.shape[1]
        share = _multiply(hidden, cut(self.weight, 0, start * size, stop * size), *self.quantization)
        return share + cut(self.bias, 0, start * size, stop * size) if self.bias else share


def _multiply(data: ShapedExpr, weight: ShapedExpr, *quantization: ShapedExpr) -> ShapedExpr:
    if quantization:
        return dynamic_quantize_mat_mul(data, move_axis(weight, 0, 1), *quantization)
    return dense(data, weight)


def _gates(data: ShapedExpr, count: int) -> tuple[ShapedExpr, ...]:
    return op("split", data, indices_or_sections=count, axis=-1)


def _rnn_step(cell: _Cell, given: ShapedExpr, hidden: ShapedExpr) -> list[ShapedExpr]:
    return [cell.activations[0](cell.clip(given + cell.recurrence(hidden, 0, 1)))]


def _gru_step(cell: _Cell, given: ShapedExpr, hidden: ShapedExpr, *, linear_before_reset: int) -> list[ShapedExpr]:
    (f, g), (update, reset, new) = cell.activations, _gates(given, 3)
    count = 3 if linear_before_reset else 2
    shares = _gates(cell.recurrence(hidden, 0, count), count)
    update, reset = f(cell.clip(update + shares[0])), f(cell.clip(reset + shares[1]))
    new = g(cell.clip(new + (reset * shares[2] if linear_before_reset else cell.recurrence(reset * hidden, 2, 3))))
    return [(1 - update) * new + update * hidden]


def _lstm_step(
    cell: _Cell, given: ShapedExpr, hidden: ShapedExpr, memory: ShapedExpr, *, input_forget: int
) -> list[ShapedExpr]:
    (f, g, h), (admit, show, keep, new) = cell.activations, _gates(given + cell.recurrence(hidden, 0, 4), 4)

    def gate(share: ShapedExpr, number: int, seen: ShapedExpr) -> ShapedExpr:
        return f(cell.clip(share + _gates(cell.peepholes, 3)[number] * seen if cell.peepholes else share))

    admit = gate(admit, 0, memory)
    memory = (1 - admit if input_forget else gate(keep, 2, memory)) * memory + admit * g(cell.clip(new))
    return [gate(show, 1, memory) * h(memory), memory]


def _run(
    step: Callable[..., list[ShapedExpr]],
    cell: _Cell,
    given: ShapedExpr,
    state: list[ShapedExpr],
    lengths: OptionalExpr,
    unroll: int,
) -> tuple[ShapedExpr, list[ShapedExpr]]:
    def body(index: ShapedExpr, old: list[Any], outside: list[Any]) -> Round:
        inputs, ends, weight, bias, peepholes, quantization = outside
        new = step(_Cell(weight, bias, peepholes, quantization, *cell[4:]), take(inputs, index), *old)
        if not ends:
            return Round([*new], new[:1])
        is_within = index < ends
        return Round([where(is_within, *pair) for pair in zip(new, old)], [where(is_within, new[0], 0)])

    ends = lengths and unsqueeze(lengths.cast("int64"), 1)
    outside: list[Item] = [given, ends, *cell[:4]]
    last, (rows,) = build_loop(body, given.shape[0], None, [*state], outside, unroll=unroll, varying=set())
    finals = [where(ends > 0, each, 0) if ends else each for each in list_leaves(last)]
    shape = [*given.shape[:2], cell.weight.shape[1]]
    return ShapedExpr(rows.expr, shape), [ShapedExpr(each.expr, state[0].shape) for each in finals]


def _layer(
    step: Callable[..., list[ShapedExpr]],
    defaults: tuple[str, ...],
    states: int,
    inputs: Sequence[Any],
    *,
    repeats: int,
    direction: str,
    hidden_size: int | None = None,
    layout: int = 0,
    clip: float | None = None,
    activations: tuple[str, ...] = (),
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
) -> tuple[ShapedExpr, ...]:
    filled: list[Any] = [*inputs, *[None] * 8]
    x, w, r, b, lengths, *initial, peepholes = filled[: 6 + states]
    expect(x and w and r, "X, W and R must be given")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}.get(direction, [])
    expect(backwards, f"direction cannot be {direction!r}")
    for each in filter(None, (x, w, r, *initial)):
        expect(each.rank == 3, f"X, W, R and the first states must have rank 3, but one is {each.type}")
    expect(may_equal(r.shape[0], len(backwards)), f"R is {r.type}, which does not suit the direction {direction}")
    if hidden_size is not None:
        expect(may_equal(hidden_size, r.shape[2]), f"R is {r.type}, but hidden_size is {hidden_size}")
    if layout:
        x, initial = move_axis(x, 0, 1), [each and move_axis(each, 0, 1) for each in initial]
    alphas, betas = iter(activation_alpha), iter(activation_beta)
    supply = (make_activation(name, alphas, betas) for name in activations or defaults * 2)
    limit = (lambda data: data) if clip is None else partial(op, "clip", a_min=-clip, a_max=clip)

    def flip_if_backward(data: ShapedExpr, is_backward: bool) -> ShapedExpr:
        if is_backward and lengths:
            return op("reverse_sequence", data, lengths, seq_axis=0, batch_axis=1)
        return op("reverse", data, axis=0) if is_backward else data

    results, shape = [], [x.shape[1], r.shape[2]]
    for number, is_backward in enumerate(backwards):
        input_bias, bias = _gates(take(b, number), 2) if b else (None, None)
        parameters = [take(each, number) for each in inputs[8:]]
        given = _multiply(flip_if_backward(x, is_backward), take(w, number), *parameters[:2])
        chosen = list(islice(supply, len(defaults)))
        cell = _Cell(take(r, number), bias, peepholes and take(peepholes, number), parameters[2:], chosen, limit)
        state = [ShapedExpr(take(each, number).expr, shape) if each else full(shape, 0, x.dtype) for each in initial]
        given = given + input_bias if input_bias else given
        rows, last = _run(step, cell, given, state, lengths, _UNROLLED_STEPS // repeats)
        results.append([flip_if_backward(rows, is_backward), *last])
    hiddens, *finals = zip(*results)
    every = stack(hiddens, 1)
    return transpose(every, [2, 0, 1, 3]) if layout else every, *(stack(each, 1 if layout else 0) for each in finals)


@converts("RNN")
def rnn(*inputs: OptionalExpr, repeats: int, **attributes: Any) -> tuple[ShapedExpr, ...]:
    return _layer(_rnn_step, ("tanh",), 1, inputs, repeats=repeats, **attributes)


@converts("GRU")
def gru(*inputs: OptionalExpr, linear_before_reset: int, repeats: int, **attributes: Any) -> tuple[ShapedExpr, ...]:
    step = partial(_gru_step, linear_before_reset=linear_before_reset)
    return _layer(step, ("sigmoid", "tanh"), 1, inputs, repeats=repeats, **attributes)


@converts("LSTM")
def lstm(*inputs: OptionalExpr, input_forget: int, repeats: int, **attributes: Any) -> tuple[ShapedExpr, ...]:
    step = partial(_lstm_step, input_forget=input_forget)
    return _layer(step, ("sigmoid", "tanh", "tanh"), 2, inputs, repeats=repeats, **attributes)


@converts_runtime("DynamicQuantizeLSTM", "LSTM")
def dynamic_quantize_lstm(
    x: ShapedExpr, w: ShapedExpr, r: ShapedExpr, *others: OptionalExpr, repeats: int, **attributes: Any
) -> tuple[ShapedExpr, ...]:
    """It quantizes the whole input at once, and the hidden state in each step."""
    expect(len(others) == 9 and all(others[5:]), "W and R must each have a scale and a zero point")
    return lstm(x, move_axis(w, 1, 2), move_axis(r, 1, 2), *others, repeats=repeats, **attributes)
