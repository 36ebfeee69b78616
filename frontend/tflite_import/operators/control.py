"""Branches, loops, calls of subgraphs, and resource variables."""

from collections.abc import Iterable, Sequence

from relay.frontend.tflite_import.layer import Layer, converter, with_type
from relay.frontend.tflite_import.operand import Handle, LayerTensor, OperandValue
from relay.frontend.tflite_import.state import State
from relay.ir import dims
from relay.ir.build import project, tensor_type, tuple_of
from relay.ir.composites.shapes import reshape_to
from relay.ir.errors import RelayError, require
from relay.ir.loops import Carried, build_loop
from relay.ir.nodes import Expr, If, Var
from relay.ir.types import TensorType, TupleType


def _values(layer: Layer, operands: Sequence[LayerTensor]) -> list[OperandValue]:
    """Inputs as a subgraph gets them. A constant stays one, since the subgraph may need it as a shape."""
    require(all(operands), "an input is left out")
    layer.is_pure = False
    return [each.value for each in operands]


def _truth(condition: LayerTensor) -> Expr:
    require(condition.dtype == "bool", f"the condition must be bool, not {condition.dtype}")
    return reshape_to(condition.expr, ())


def _join_types(left: Expr, right: Expr) -> TensorType:
    """The type that holds both values."""
    first, second = tensor_type(left), tensor_type(right)
    require((first.dtype, first.rank) == (second.dtype, second.rank), f"a value is {first}, and also {second}")
    return first.with_shape(dims.join_shapes(first.shape, second.shape))


@converter("IF")
def branch(layer: Layer, condition: LayerTensor, *operands: LayerTensor) -> list[Expr]:
    inputs, states = _values(layer, operands), [State(layer.state), State(layer.state)]
    indices = layer.options["then_subgraph_index"], layer.options["else_subgraph_index"]
    results = [
        [each.expr for each in layer.importer.run(index, inputs, state)] for index, state in zip(indices, states)
    ]
    count = len(results[0])
    require(count == len(results[1]), "the branches have different numbers of outputs")
    changed = {
        key: value for state in states for key, value in state.values.items() if value is not layer.state.values[key]
    }
    for outputs, state in zip(results, states):
        outputs += [state.read(key, value.checked_type) for key, value in changed.items()]
    types = list(map(_join_types, *results))
    if_true, if_false = (tuple_of(map(with_type, outputs, types)) for outputs in results)
    chosen = If(_truth(condition), if_true, if_false).set_type(TupleType(types))
    for index, key in enumerate(changed, count):
        layer.state.write(key, project(chosen, index))
    return [project(chosen, index) for index in range(count)]


def _with_carried(given: Sequence[OperandValue], carried: Iterable[Expr]) -> list[OperandValue]:
    """`given`, with the next of `carried` in place of each value that is not a handle."""
    rest = iter(carried)
    return [value if isinstance(value, Handle) else next(rest) for value in given]


@converter("WHILE")
def loop(layer: Layer, *operands: LayerTensor) -> list[OperandValue]:
    """A function that calls itself. A handle passes through unchanged, and the variable goes round in its place."""
    given = _values(layer, operands)
    carried = [index for index, value in enumerate(given) if not isinstance(value, Handle)]
    types = [tensor_type(operands[index].expr) for index in carried]
    while True:  # Until the shapes that the body changes are all unknown.
        params, state = [Var(f"loop{index}", ty) for index, ty in zip(carried, types)], State()
        inputs = _with_carried(given, params)
        condition = layer.importer.run(layer.options["cond_subgraph_index"], inputs, state)
        require(len(condition) == 1, "the condition must have one output")
        at_exit = dict(state.values)
        outputs = layer.importer.run(layer.options["body_subgraph_index"], inputs, state)
        require(len(outputs) == len(given), "the body must have as many outputs as inputs")
        same_handles = all(new.value == old for new, old in zip(outputs, given) if isinstance(old, Handle))
        require(same_handles, "the body must pass a variable's handle on as it is")
        following = [outputs[index].expr for index in carried]
        joined = list(map(_join_types, params, following))
        if joined == types:
            break
        types = joined

    variables = state.parameters
    slots = list(map(Carried, params, (operands[index].expr for index in carried), following))
    slots += (
        Carried(var, layer.state.read(key, var.checked_type), state.values[key]) for key, var in variables.items()
    )
    last = build_loop(_truth(condition[0]), slots, [*params, *(variables | at_exit).values()])
    for key, value in zip(variables, last[len(carried) :]):
        layer.state.write(key, value)
    return _with_carried(given, last)


@converter("STABLEHLO_COMPOSITE")
def composite(layer: Layer, *operands: LayerTensor) -> list[OperandValue]:
    index = layer.options["decomposition_subgraph_index"]
    return [each.value for each in layer.importer.run(index, _values(layer, operands), layer.state)]


@converter("CALL_ONCE")
def call_once(layer: Layer) -> list[OperandValue]:
    """The subgraph gives variables their first values, so it is run now."""
    importer, state = layer.importer, State()
    importer.run(layer.options["init_subgraph_index"], [], state)
    for key, value in state.values.items():
        if value is not state.parameters[key]:
            importer.first_values[key] = importer.weights.evaluate(value)
    return []


@converter("VAR_HANDLE")
def variable_handle(layer: Layer) -> Handle:
    return Handle(*((layer.options[key] or b"").decode(errors="replace") for key in ("container", "shared_name")))


def _handle(resource: LayerTensor) -> Handle:
    if not isinstance(resource.value, Handle):
        raise RelayError(f"{resource} must come from VAR_HANDLE")
    return resource.value


@converter("READ_VARIABLE")
def read_variable(layer: Layer, resource: LayerTensor) -> Expr:
    first = layer.importer.first_values.get(_handle(resource))
    shape = layer.output.shape if first is None else first.shape
    return layer.state.read(_handle(resource), TensorType(shape, layer.output.dtype))


@converter("ASSIGN_VARIABLE")
def assign_variable(layer: Layer, resource: LayerTensor, value: LayerTensor) -> list[OperandValue]:
    layer.state.write(_handle(resource), value.expr)
    return []
