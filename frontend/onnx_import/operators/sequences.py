"""Sequences and optionals, which exist only while importing: as a list of known length, and as a value or None."""

from relay.frontend.onnx_import.graphs import Subgraph
from relay.frontend.onnx_import.operators.control_flow import require_tensors, resolve_choice
from relay.frontend.onnx_import.operators.shapes import split_axis
from relay.frontend.onnx_import.sizes import Size, build_once
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import axis_of, concatenate, reshape, squeeze, stack, take
from relay.frontend.onnx_import.values import FIX_SHAPES, Item, OptionalExpr, ShapedExpr, constant, expect, scalar
from relay.ir.errors import RelayError, require

_LONGEST = 10_000


def _position(sequence: list[ShapedExpr], position: int, *, may_append: bool = False) -> int:
    is_within = -len(sequence) <= position < len(sequence) + may_append
    expect(is_within, f"position {position} is out of range for a sequence of {len(sequence)}")
    return position + len(sequence) if position < 0 else position


@converts("SequenceEmpty", "SequenceConstruct")
def sequence_construct(*inputs: ShapedExpr, dtype: int = 0) -> list[ShapedExpr]:
    return list(inputs)


@converts("SequenceLength")
def sequence_length(input_sequence: list[ShapedExpr]) -> ShapedExpr:
    return scalar(len(input_sequence))


@converts("SequenceAt")
def sequence_at(input_sequence: list[ShapedExpr], position: ShapedExpr) -> ShapedExpr:
    if position.array is not None and isinstance(index := position.item(), int):
        return input_sequence[_position(input_sequence, index)]
    stacked = build_once(tuple(input_sequence), lambda: _stack_uniform(input_sequence).expr)
    return take(ShapedExpr(stacked, [len(input_sequence), *input_sequence[0].shape]), reshape(position, []))


def _stack_uniform(sequence: list[ShapedExpr]) -> ShapedExpr:
    is_uniform = len({each.shape for each in sequence}) == 1
    require(is_uniform, "Relay must know its input position before the model runs, as the tensors differ in shape")
    return stack(sequence, 0)


@converts("SequenceInsert")
def sequence_insert(
    input_sequence: list[ShapedExpr], tensor: ShapedExpr, position: int | None = None
) -> list[ShapedExpr]:
    index = len(input_sequence) if position is None else _position(input_sequence, position, may_append=True)
    return [*input_sequence[:index], tensor, *input_sequence[index:]]


@converts("SequenceErase")
def sequence_erase(input_sequence: list[ShapedExpr], position: int = -1) -> list[ShapedExpr]:
    index = _position(input_sequence, position)
    return [*input_sequence[:index], *input_sequence[index + 1 :]]


@converts("ConcatFromSequence")
def concat_from_sequence(input_sequence: list[ShapedExpr], *, axis: int, new_axis: int) -> ShapedExpr:
    return (stack if new_axis else concatenate)(input_sequence, axis)


@converts("SplitToSequence")
def split_to_sequence(input: ShapedExpr, split: OptionalExpr = None, *, axis: int, keepdims: int) -> list[ShapedExpr]:
    axis = axis_of(input, axis)
    lengths: list[Size]
    if split and split.rank:
        require(split.type.is_static, f"Relay must know the length of its input split; {FIX_SHAPES}")
        lengths = split.sizes()
    else:
        size, (each,) = input.shape[axis], split.sizes() if split else [1]
        if not (isinstance(size, int) and isinstance(each, int)):
            raise RelayError(f"Relay must know how many parts {input.type} has along axis {axis}; {FIX_SHAPES}")
        expect(each > 0, f"split must be positive, not {each}")
        require(size // each <= _LONGEST, f"a sequence has at most {_LONGEST:,} tensors")
        lengths = [min(each, size - start) for start in range(0, size, each)]
    return [part if split or keepdims else squeeze(part, axis) for part in split_axis(input, axis, lengths)]


@converts("SequenceMap")
def sequence_map(input_sequence: list[ShapedExpr], *others: Item, body: Subgraph) -> tuple[list[ShapedExpr], ...]:
    columns = [each if isinstance(each, list) else [each] * len(input_sequence) for each in others]
    expect(all(len(each) == len(input_sequence) for each in columns), "its sequences differ in length")
    results = [require_tensors(resolve_choice(body(inputs))) for inputs in zip(input_sequence, *columns)]
    return tuple([each[index] for each in results] for index in range(len(body.graph.output)))


@converts("Optional")
def optional(input: Item = None, *, type: object = None) -> Item:
    return input


@converts("OptionalHasElement")
def optional_has_element(input: Item = None) -> ShapedExpr:
    return constant(input is not None, "bool")


@converts("OptionalGetElement")
def optional_get_element(input: Item) -> Item:
    expect(input is not None, "the optional is empty")
    return input
