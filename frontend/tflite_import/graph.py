"""Converts subgraphs, operator by operator, and makes a module of the one that is the entry point."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, cast

import numpy as np

from relay.frontend.labels import label_layer, name_tensor
from relay.frontend.tflite_import.layer import CONVERTERS, Layer
from relay.frontend.tflite_import.model import ModelRecord, Operator, SubgraphRecord, TensorRecord
from relay.frontend.tflite_import.operand import Handle, LayerTensor, OperandValue, Weights
from relay.frontend.tflite_import.state import Key, State
from relay.ir import dims, dtypes, tensor
from relay.ir.analysis import quantization
from relay.ir.attrs import Attrs
from relay.ir.build import call, pack_types, pack_values, project, tuple_of
from relay.ir.builders import as_expr
from relay.ir.errors import (
    SLIPS,
    RelayError,
    RelayInternalError,
    RelayTypeError,
    format_count,
    require,
    require_value,
    suggest_name,
)
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Var
from relay.ir.op import OPERATORS, UnknownOp
from relay.ir.rewrites.binding import substitute_nodes
from relay.ir.source import Label
from relay.ir.state import mark_state
from relay.ir.tensor import Array
from relay.ir.traversal import post_order, reachable
from relay.ir.types import TensorType, TupleType, tensors_in
from relay.ir.variables import free_vars

_DEEPEST = 32
_REUSE = 64
"""A subgraph is converted anew for each operator that calls it. On average, that may happen so many times."""


def stated_type(stated: TensorRecord, shape: Iterable[Any] | None = None) -> TensorType:
    require(dtypes.lookup(stated.dtype), f"{stated} holds {stated.dtype}, for which Relay has no dtype")
    require(isinstance(shape, Iterable | None), f"{shape!r} is not a shape")
    sizes = stated.shape if shape is None else shape
    return TensorType([dims.ANY if size is None else size for size in sizes], stated.dtype)


class Importer:
    def __init__(self, model: ModelRecord, file: str, *, follows_tvm: bool, tvm_inputs: bool) -> None:
        self.subgraphs, self.signatures, self.file = model.subgraphs, model.signatures, file
        self.follows_tvm, self.tvm_inputs = follows_tvm, tvm_inputs
        self.has_stated_shapes = True
        """Whether the file's shapes hold, which they do not if an input gets a shape that the file does not foresee."""
        self.weights = Weights(model.nbytes)
        self.first_values: dict[Key, Array] = {}
        self.heads: dict[Expr, tuple[Expr, Expr]] = {}
        self.tails: dict[Expr, Expr] = {}
        """Computed slices from the start of a tensor, with that and their length, and those to the end of one."""
        self.open_inputs: dict[str, TensorType] = {}
        """The inputs with sizes that are unknown, or only the file's examples."""
        self.running: list[int] = []
        self.allowance = _REUSE * sum(len(subgraph.operators) for subgraph in self.subgraphs)

    def module(
        self, signature: str | None, shapes: Mapping[str, Sequence[int]], types: Mapping[str, str]
    ) -> tuple[IRModule, dict[str, tensor.Tensor]]:
        try:
            with np.errstate(all="ignore"):
                return self._module(self._find_entry(signature), shapes, types)
        except RelayError as error:
            raise error if error.span or not self.file else type(error)(f"{self.file}: {error}") from error.__cause__

    def _find_entry(self, signature: str | None) -> int:
        if signature is None:
            return next(iter(self.signatures.values()), 0)
        known = ", ".join(self.signatures) or "none"
        require(signature in self.signatures, f"the model has no signature {signature}; it has {known}")
        return self.signatures[signature]

    def _subgraph(self, index: int) -> SubgraphRecord:
        require(0 <= index < len(self.subgraphs), f"there is no subgraph {index}")
        return self.subgraphs[index]

    def _check_operators(self, entry: int) -> None:
        """Another entry point, as for training, may use what is not supported."""

        def find_callees(index: int) -> list[int]:
            options = (item for each in self._subgraph(index).operators for item in each.options.items())
            return [value for key, value in options if key.endswith("subgraph_index")]

        used = (each for index in reachable([entry], find_callees) for each in self.subgraphs[index].operators)
        missing = sorted({each.name for each in used if not each.is_custom} - CONVERTERS.keys())
        require(not missing, f"these TFLite operators are not supported: {', '.join(missing)}")

    def _module(
        self, entry: int, shapes: Mapping[str, Sequence[int]], types: Mapping[str, str]
    ) -> tuple[IRModule, dict[str, tensor.Tensor]]:
        self._check_operators(entry)
        inputs, state = self._inputs(self.subgraphs[entry], shapes, types), State()
        results = [each.expr for each in self.run(entry, inputs, state)]
        results += [state.values[key] for key in state.parameters]
        body = pack_values(results)

        used = set(post_order(body))
        values = {var: array for var, array in self.weights.items() if var in used}
        values |= {var: self._first_value(key, var.checked_type) for key, var in state.parameters.items()}
        order = [*inputs, *values]
        renamed = _renamings(order)
        if self.tvm_inputs:
            last = state.parameters.values()
            order = [*(var for var in free_vars(body) if var not in last), *last]
        names = [self._name(each, "output", position) for position, each in enumerate(self.subgraphs[entry].outputs)]
        plain = [re.sub(rb"\W", b"_", each.encode()).decode() for each in names]
        attrs: dict[str, Any] = {"output_tensor_names": plain}
        ends = [(renamed.get(var, var).name_hint, each) for var, each in zip(inputs, self.subgraphs[entry].inputs)]
        ends += [(f"out{position}", each) for position, each in enumerate(self.subgraphs[entry].outputs)]
        ends = [(name, each) for name, each in ends if each.is_quantized and len(each.scales) == 1]
        if ends and not self.tvm_inputs:
            attrs[quantization.ATTRIBUTE] = [[name, float(str(each.scale)), each.zero_point] for name, each in ends]
        main = Function(order, body, body.checked_type, attrs=attrs)
        params = {renamed.get(var, var).name_hint: array.view(tensor.Tensor) for var, array in values.items()}
        main = cast(Function, substitute_nodes(main, renamed)) if renamed else main
        first_values = {renamed.get(var, var).name_hint: Constant(values[var]) for var in state.parameters.values()}
        return IRModule.from_expr(mark_state(main, first_values)), params

    def _name(self, stated: TensorRecord, role: str, position: int) -> str:
        return stated.name or (f"tvmgen_tensor_{stated.index}" if self.tvm_inputs else f"{role}_{position}")

    def _inputs(
        self, entry: SubgraphRecord, shapes: Mapping[str, Sequence[int]], types: Mapping[str, str]
    ) -> list[Var]:
        inputs = [(self._name(each, "input", position), each) for position, each in enumerate(entry.inputs)]
        known = dict(inputs)
        for given in (shapes, types):
            require(isinstance(given, Mapping), f"shapes and dtypes are given by the names of inputs, not as {given!r}")
        for name in () if self.tvm_inputs else (*shapes, *types):
            require(name in known, f"the model has no input {name}{suggest_name(str(name), known)}")
        params = []
        for name, stated in inputs:
            ty, dtype = stated_type(stated, shapes.get(name)), types.get(name, stated.dtype)
            require(dtypes.canonical(dtype) == ty.dtype, f"the input {name} is {ty.dtype}, not {dtype}")
            allowed = stated.signature
            self.has_stated_shapes &= len(allowed) == ty.rank and dims.join_shapes(allowed, ty.shape) == allowed
            if not dims.is_static(ty.shape if name in shapes else allowed):
                self.open_inputs[name] = ty
            params.append(Var(name, ty))
        return params

    def _advise(self, error: Exception) -> str:
        """How to mend an error that may come from the shape of an input."""
        names = (name for name, ty in self.open_inputs.items() if not ty.is_static or isinstance(error, RelayTypeError))
        if (name := next(names, None)) is None:
            return ""
        shape = dims.show(self.open_inputs[name].shape)
        return f"; the input {name} is taken to be {shape}, so give its sizes with --shape {name}=... or shape_dict"

    def _first_value(self, key: Key, ty: TensorType) -> Array:
        limits.check("tensor_bytes", ty.nbytes, f"the size of the variable {key.name!r}")
        first = self.first_values.get(key)
        if first is None:  # The runtimes start a variable tensor of int8 at its zero point, and all else at 0.
            zero = key.zero_point if isinstance(key, TensorRecord) and ty.dtype == "int8" else 0
            return np.full(ty.concrete_shape, np.int64(zero).astype(dtypes.to_numpy(ty.dtype)))
        fits = (first.shape, dtypes.from_numpy(first.dtype)) == (ty.shape, ty.dtype)
        require(fits, f"the variable {key.name!r} is {ty}, but its first value is not")
        return first

    def run(self, index: int, inputs: Sequence[OperandValue], state: State) -> list[LayerTensor]:
        """The outputs of a subgraph."""
        require(index not in self.running, f"subgraph {index} calls itself")
        require(len(self.running) < _DEEPEST, f"subgraphs are nested more than {_DEEPEST} deep")
        subgraph = self._subgraph(index)
        self.allowance -= len(subgraph.operators)
        require(self.allowance >= 0, f"subgraphs are used more than {_REUSE} times over")
        expected = format_count(len(subgraph.inputs), "input")
        require(len(inputs) == len(subgraph.inputs), f"subgraph {index} takes {expected}, not {len(inputs)}")
        self.running.append(index)
        operands = {each: self._operand(each, value) for each, value in zip(subgraph.inputs, inputs)}

        def operand(wanted: TensorRecord, may_be_scratch: bool = False) -> LayerTensor:
            if wanted.is_variable and wanted not in operands:
                return self._operand(wanted, state.read(wanted, stated_type(wanted)))
            if wanted not in operands and wanted.data is None and may_be_scratch:
                return self._operand(wanted, call("zeros", shape=wanted.shape, dtype=stated_type(wanted).dtype))
            if wanted not in operands:
                stated_type(wanted)
                data = require_value(wanted.data, f"{wanted}, of {wanted.dtype}, is used before it has a value")
                operands[wanted] = self._operand(wanted, data)
            return operands[wanted]

        for position, operator in enumerate(subgraph.operators):
            name = next((each.name for each in operator.outputs if each.name), f"{operator.name}_{index}_{position}")
            label, layer = Label.of_layer(self.file, name), Layer(self, state, operator.options, operator.outputs)
            try:
                given = [operand(each, operator.is_custom) if each else None for each in operator.inputs]
                results = _custom(operator, layer, given) if operator.is_custom else _built_in(operator, layer, given)
                is_constant = layer.is_pure and all(each.is_constant for each in given if each)
                for output, result in zip(operator.outputs, results):
                    if isinstance(result, Expr):
                        label_layer([result], label)
                        name_tensor(result, output.name)
                    operands[output] = self._operand(output, result, is_constant)
                    if output.is_variable:
                        state.write(output, operands.pop(output).expr)
            except SLIPS as error:
                raise RelayInternalError.of(error, operator.name, label) from error
            except RelayError as error:
                if error.span or isinstance(error, RelayInternalError):
                    raise error.at(label) from error.__cause__
                raise RelayError(f"{operator.name}: {error}{self._advise(error)}", label) from error
        self.running.pop()
        return [operand(each) for each in subgraph.outputs]

    def _operand(self, stated: TensorRecord, value: OperandValue, is_constant: bool = False) -> LayerTensor:
        operand = LayerTensor.of(stated, value, self.weights, is_constant=is_constant)
        found = _dtype(value)
        require(found == stated.dtype, f"{stated} is said to hold {stated.dtype}, but is given {found}")
        return operand


def _dtype(value: OperandValue) -> str:
    if isinstance(value, Expr):
        return "complex64" if isinstance(value.checked_type, TupleType) else str(value.checked_type.dtype)
    return "resource" if isinstance(value, Handle) else dtypes.from_numpy(value.dtype)


def _built_in(operator: Operator, layer: Layer, inputs: list[Any]) -> list[OperandValue]:
    convert, least, most, only_moves = CONVERTERS["custom." * operator.is_custom + operator.name]
    require(least <= len(inputs) <= most, f"it cannot take {format_count(len(inputs), 'input')}")
    require(all(inputs[:least]), "an input that it needs is left out")
    for output in operator.outputs:
        if output.dtype not in ("complex64", "resource"):
            stated_type(output)
    if only_moves and inputs[0].dtype == "complex64":
        parts = (replace(inputs[0], value=project(inputs[0].expr, index)) for index in range(2))
        results: Any = tuple_of(as_expr(convert(layer, part, *inputs[1:])) for part in parts)
    else:
        results = convert(layer, *inputs)
    results = results if isinstance(results, list) else [results]
    found = format_count(len(results), "output")
    require(len(results) == len(operator.outputs), f"it has {found}, not {len(operator.outputs)}")
    return results if only_moves else list(map(_saturate_narrow, operator.outputs, results))


def _saturate_narrow(output: TensorRecord, result: OperandValue) -> OperandValue:
    """Converters saturate to the byte in which an int4 is held."""
    if not output.narrow_dtype or not isinstance(result, Expr):
        return result
    low, high = dtypes.integer_range(output.narrow_dtype)
    return call("clip", result, a_min=low, a_max=high)


def _custom(operator: Operator, layer: Layer, inputs: list[Any]) -> list[OperandValue]:
    """An unknown operator, unless the user has registered one of that name or it has a converter."""
    if f"custom.{operator.name}" in CONVERTERS and operator.name not in OPERATORS:
        from relay.frontend.tflite_import.reader import read_numbers

        layer.options = read_numbers(bytes.fromhex(operator.options.get("custom_options", "")))
        return _built_in(operator, layer, inputs)
    layer.is_pure = False
    types = [stated_type(each) for each in operator.outputs]
    ty = pack_types(types)
    args = [each.expr if each else tuple_of([]) for each in inputs]
    name = f"custom.{operator.name}" if OPERATORS.is_built_in(operator.name) else operator.name
    if name in OPERATORS:
        result = call(name, *args, **operator.options)
        found = result.checked_type
        fits = type(found) is type(ty) and len(list(tensors_in(found))) == len(types)
        require(fits, f"its type rule gives {found}, but the model states {ty}")
    else:
        result = Call(UnknownOp(name, ty), args, Attrs(operator.options)).set_type(ty)
    return [result] if len(types) == 1 else [project(result, index) for index in range(len(types))]


def _renamings(params: Sequence[Var]) -> dict[Var, Var]:
    """Parameters are given by name, and a model may use one name twice."""
    taken, renamed = {var.name_hint for var in params}, {}
    suffixes: dict[str, Iterator[int]] = {}
    for var in params:
        if (stem := var.name_hint) in suffixes:
            names = (f"{stem}_{number}" for number in suffixes[stem])
            name = next(name for name in names if name not in taken)
            renamed[var] = Var(name, var.type_annotation)
            taken.add(name)
        suffixes.setdefault(stem, count(1))
    return renamed
