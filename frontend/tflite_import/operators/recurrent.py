"""Layers with a state of their own: LSTM, RNN and SVDF. Sequences are unrolled, as in TVM."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from relay.frontend.tflite_import.layer import BOUNDS, NO_ACTIVATION, TANH, Layer, converter
from relay.frontend.tflite_import.model import TensorRecord
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators import products
from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composites.quantization import saturate, subtract_zero_point
from relay.ir.composites.shapes import cut, fields_of, reshape_to
from relay.ir.errors import require
from relay.ir.nodes import Expr

_MOST_STEPS = 4096


def _apply_activation(layer: Layer, data: Expr) -> Expr:
    code = layer.options["fused_activation_function"]
    require(code in (NO_ACTIVATION, TANH, *BOUNDS), f"the activation with the code {code} is not supported")
    if code in BOUNDS:
        return call("clip", data, a_min=BOUNDS[code][0], a_max=BOUNDS[code][1])
    return call("tanh", data) if code == TANH else data


def _keep(layer: Layer, variable: LayerTensor, value: Expr) -> None:
    require(variable.is_variable, f"{variable} must be a variable")
    layer.state.write(variable.tensor, reshape_to(value, variable.shape))


def _unrolled(layer: Layer, data: LayerTensor, step: Callable[[Expr], Expr], *, backwards: bool = False) -> Expr:
    """The results of `step` for each time in turn. Data with no axis of time is one step."""
    if data.rank == 2:
        return step(data.expr)
    axis = 0 if layer.options["time_major"] else 1
    count = data.sizes(3)[axis]
    require(0 < count <= _MOST_STEPS, f"a sequence must have from 1 to {_MOST_STEPS} steps, not {count}")
    slices = fields_of(call("split", data.expr, indices_or_sections=count, axis=axis))
    rows = [call("squeeze", each, axis=[axis]) for each in slices]
    order = slice(None, None, -1 if backwards else 1)
    return call("stack", tuple_of([step(row) for row in rows[order]][order]), axis=axis)


class _Lstm:
    """Each list has an entry for the input, forget, cell and output gates. With no input gate, it is 1 - forget."""

    def __init__(
        self, layer: Layer, data: LayerTensor, weights: Sequence[Any], variables: Sequence[Any], norms: Sequence[Any]
    ) -> None:
        self.layer, self.data = layer, data
        self.direct, self.recurrent, self.biases = weights[0:4], weights[4:8], weights[11:15]
        self.peepholes, self.norms = [*weights[8:10], None, weights[10]], norms or [None] * 4
        self.projection, self.projection_bias = weights[15:17]
        self.variables = self.hidden_state, self.cell_state = variables
        is_whole = all([*self.direct[1:], *self.recurrent[1:], *variables]) and bool(weights[0]) == bool(weights[4])
        require(is_whole, "a weight or a state that it needs is left out")
        self.hidden = reshape_to(self.hidden_state.expr, (-1, self.recurrent[1].sizes(2)[1]))
        self.cell = reshape_to(self.cell_state.expr, (-1, self.recurrent[1].sizes(2)[0]))

    def run(self, *, backwards: bool = False) -> Expr:
        is_basic = self.direct[0] and not any([*self.peepholes, *self.norms, self.projection])
        step = self.integer_step if is_basic and self.layer.is_exact(self.data) else self.real_step
        result = _unrolled(self.layer, self.data, step, backwards=backwards)
        _keep(self.layer, self.hidden_state, self.hidden)
        _keep(self.layer, self.cell_state, self.cell)
        return result

    def real_step(self, row: Expr) -> Expr:
        layer, options = self.layer, self.layer.options
        pairs = (self.data, row), (self.hidden_state, self.hidden), (self.cell_state, self.cell)
        row, hidden, cell = (replace(operand, value=value).real for operand, value in pairs)

        def dense(rows: Expr, weight: LayerTensor) -> Expr:
            if self.data.is_quantized:
                return call("nn.dense", rows, weight.real)
            return products.build_float_dense(layer, rows, weight)

        def gate(index: int) -> Expr:
            total = dense(row, self.direct[index]) + dense(hidden, self.recurrent[index])
            if peephole := self.peepholes[index]:
                total += cell * peephole.hybrid.real
            if self.norms[index]:
                deviation = total - call("mean", total, axis=[1], keepdims=True)
                variance = call("mean", deviation * deviation, axis=[1], keepdims=True)
                total = deviation * call("rsqrt", variance + 1e-8) * self.norms[index].real
            return _add_real_bias(total, self.biases[index])

        forget = call("sigmoid", gate(1))
        admit = call("sigmoid", gate(0)) if self.direct[0] else 1 - forget
        cell = _clip_to_bound(forget * cell + admit * _apply_activation(layer, gate(2)), options["cell_clip"])
        hidden = call("sigmoid", gate(3)) * _apply_activation(layer, cell)
        if self.projection:
            projected = _add_real_bias(dense(hidden, self.projection), self.projection_bias)
            hidden = _clip_to_bound(projected, options["proj_clip"])
        self.hidden, self.cell = layer.quantize(hidden, self.hidden_state), layer.quantize(cell, self.cell_state)
        return self.hidden

    def integer_step(self, row: Expr) -> Expr:
        """TFLite Micro's. Gates take int16 in steps of `2 ** -12`, and give it in steps of `2 ** -15`."""
        layer, state = self.layer, self.cell_state
        require(layer.options["fused_activation_function"] == TANH, "the activation of a quantized LSTM must be tanh")
        sums, gates = _int16(2.0**-12), _int16(2.0**-15)
        dtype = "int64" if self.data.dtype == "int16" else "int32"

        def dense(rows: Expr, data: LayerTensor, weight: LayerTensor, bias: LayerTensor | None) -> Expr:
            units = weight.sizes(2)[0]
            product = products.build_integer_product("dense", rows, data, weight, units=units, out_dtype=dtype)
            scale = products.product_scale(data, weight)
            return layer.requantize(products.with_bias(product, bias, 1), scale, like=sums)

        def squashed(name: str, value: Expr, like: TensorRecord) -> Expr:
            return call(name, value, *like.quantization, *gates.quantization, rounding="TFLITE")

        def gate(index: int, name: str = "qnn.sigmoid") -> Expr:
            direct = dense(row, self.data, self.direct[index], self.biases[index])
            recurrent = dense(self.hidden, self.hidden_state, self.recurrent[index], None)
            return squashed(name, _saturated_sum(direct, recurrent), sums)

        def gated(opening: Expr, value: Expr, scale: np.float32, like: TensorRecord) -> Expr:
            return layer.requantize(opening.astype("int32") * value.astype("int32"), float(scale) / 2**15, like=like)

        kept, admitted = gated(gate(1), self.cell, state.scale, _int16(state.scale)), gate(2, "qnn.tanh")
        cell = _saturated_sum(kept, gated(gate(0), admitted, gates.scale, _int16(state.scale)))
        if (clip := layer.options["cell_clip"]) > 0:
            bound = int(min(clip / float(state.scale), 32767))
            cell = call("clip", cell, a_min=-bound, a_max=bound)
        shown = squashed("qnn.tanh", cell, _int16(2.0 ** round(math.log2(state.scale))))
        self.hidden, self.cell = gated(gate(3), shown, gates.scale, self.hidden_state), cell
        return self.hidden


def _int16(scale: Any) -> TensorRecord:
    return TensorRecord("", "int16", (), np.array([scale], np.float32), np.zeros(1, np.int64))


def _saturated_sum(lhs: Expr, rhs: Expr) -> Expr:
    return saturate(lhs.astype("int32") + rhs.astype("int32"), "int16")


def _clip_to_bound(data: Expr, bound: float) -> Expr:
    return call("clip", data, a_min=-bound, a_max=bound) if bound > 0 else data


def _add_real_bias(sums: Expr, bias: LayerTensor | None) -> Expr:
    if not bias:
        return sums
    return sums + (bias.expr if bias.dtype == "float32" else bias.expr.astype("float32") * float(bias.scale))


@converter("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(layer: Layer, data: LayerTensor, *inputs: LayerTensor | None) -> Expr:
    require(len(inputs) in (19, 23), f"it takes 20 or 24 inputs, not {len(inputs) + 1}")
    require(not layer.options["diagonal_recurrent_tensors"], "diagonal recurrent weights are not supported")
    return _Lstm(layer, data, inputs[:17], inputs[17:19], inputs[19:]).run()


@converter("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(layer: Layer, data: LayerTensor, *inputs: LayerTensor | None) -> list[Expr]:
    require(len(inputs) == 47, f"it takes 48 inputs, not {len(inputs) + 1}")
    require(not any(each and math.prod(each.sizes()) for each in inputs[38:]), "an auxiliary input is not supported")
    forwards = _Lstm(layer, data, inputs[:17], inputs[34:36], ()).run()
    both = [forwards, _Lstm(layer, data, inputs[17:34], inputs[36:38], ()).run(backwards=True)]
    return [call("concatenate", tuple_of(both), axis=2)] if layer.options["merge_outputs"] else both


@converter("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    layer: Layer, data: LayerTensor, direct: LayerTensor, recurrent: LayerTensor, bias: LayerTensor, state: LayerTensor
) -> Expr:
    hidden = state.expr

    def step(row: Expr) -> Expr:
        nonlocal hidden
        total = products.build_float_dense(layer, row, direct) + products.build_float_dense(layer, hidden, recurrent)
        hidden = _apply_activation(layer, total + bias.expr)
        return hidden

    result = _unrolled(layer, data, step)
    _keep(layer, state, hidden)
    return result


@converter("SVDF")
def svdf(
    layer: Layer, data: LayerTensor, features: LayerTensor, times: LayerTensor, bias: Any = None, state: Any = None
) -> Expr:
    """Each filter remembers its last few responses and weighs them. `rank` filters are summed for each unit."""
    require(state, "the state is left out")
    (batch, _), (filters, memory), rank = data.sizes(2), times.sizes(2), layer.options["rank"]
    require(rank > 0 and filters % rank == 0, f"{filters} filters cannot have the rank {rank}")
    if data.is_quantized:
        sums = products.build_integer_product("dense", data.expr, data, features, units=filters, out_dtype="int32")
        # The device saturates before it adds the zero point, and so may wrap.
        centered_state = replace(state, zero_points=np.zeros(1, np.int64))
        newest = layer.requantize(sums, products.product_scale(data, features), like=centered_state)
        newest = (newest.astype("int32") + state.zero_point).astype(state.dtype) if state.zero_point else newest
    else:
        newest = products.build_float_dense(layer, data.expr, features)
    older = cut(reshape_to(state.expr, (batch, filters, memory)), 2, 1, memory)
    history = call("concatenate", tuple_of([older, reshape_to(newest, (batch, filters, 1))]), axis=2)
    _keep(layer, state, history)
    if data.is_quantized:
        terms = subtract_zero_point(history, const(state.zero_point, "int32"), "int32") * times.expr.astype("int32")
    else:
        terms = history * times.hybrid.real
    by_unit = reshape_to(terms, (tensor_type(terms).shape[0], filters // rank, rank * memory))
    units = products.with_bias(call("sum", by_unit, axis=[2]), bias, 1)
    if data.is_quantized:  # That kernel applies no activation.
        return layer.requantize(units, products.product_scale(state, times))
    return _apply_activation(layer, units)
