"""Branches and loops."""

from itertools import zip_longest

from relay.frontend.onnx_import.control import BranchResult, Choice, Round, build_branch, build_loop
from relay.frontend.onnx_import.graphs import Subgraph
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import move_axis, reshape, take
from relay.frontend.onnx_import.values import Item, OptionalExpr, ShapedExpr, constant, expect, op
from relay.ir.attrs import Ints
from relay.ir.errors import RelayError, require


@converts("If")
def if_(cond: ShapedExpr, *, then_branch: Subgraph, else_branch: Subgraph) -> Choice | tuple[Item, ...]:
    # The shapes that a user gives may suit only the side that will run.
    lenient = then_branch.frame.conversion.has_given_shapes
    outcome = build_branch(reshape(cond, []), then_branch, else_branch, lenient=lenient)
    return outcome if isinstance(outcome, Choice) else tuple(outcome)


def resolve_choice(outcome: BranchResult) -> list[Item]:
    if isinstance(outcome, Choice):
        raise RelayError("Relay must know the ranks of its body's results, but they depend on a condition")
    return outcome


def require_tensors(items: list[Item]) -> list[ShapedExpr]:
    tensors = [item for item in items if isinstance(item, ShapedExpr)]
    expect(len(tensors) == len(items), "a result of its body must be a tensor")
    return tensors


@converts("Loop")
def loop_(m: OptionalExpr = None, cond: OptionalExpr = None, *initial: Item, body: Subgraph) -> tuple[Item, ...]:
    expect(m or cond, "with neither a trip count nor a condition, it never ends")
    count, true = m.item() if m else None, constant(True, "bool")
    copies = body.copies_for(count)
    ranks = [len(each.type.tensor_type.shape.dim) for each in body.graph.input[:2]]

    def step(index: ShapedExpr, state: list[Item], outside: list[Item]) -> Round:
        counters = [reshape(each, [1] * rank) for each, rank in zip((index, true), ranks)]
        results = resolve_choice(body([*counters, *state], outside, copies))
        expect(len(results) > len(state), "its body must give a condition and each loop-carried value")
        goes_on, *rows = require_tensors([results[0], *results[1 + len(state) :]])
        expect(goes_on.dtype == "bool", f"its body's condition is {goes_on.type}")
        return Round(results[1 : 1 + len(state)], rows, reshape(goes_on, []) if cond else true)

    starts = cond and reshape(cond, [])
    state, rows = build_loop(step, count, starts, list(initial), body.outside, unroll=copies, varying=body.varying)
    return *state, *rows


def _reversed_if(is_reversed: int | None, data: ShapedExpr) -> ShapedExpr:
    return op("reverse", data, axis=0) if is_reversed else data


def _build_scan(body: Subgraph, initial: list[Item], inputs: list[ShapedExpr]) -> tuple[list[Item], list[ShapedExpr]]:
    count = next((each.shape[0] for each in inputs if isinstance(each.shape[0], int)), inputs[0].shape[0])
    inputs = [ShapedExpr(each.expr, [count, *each.shape[1:]]) for each in inputs]
    expect(all(each.shape[0] == count for each in inputs), "its scanned inputs differ in length")
    copies = body.copies_for(count)

    def step(index: ShapedExpr, state: list[Item], outside: list[Item]) -> Round:
        slices = [take(each, index) for each in require_tensors(outside[: len(inputs)])]
        results = resolve_choice(body([*state, *slices], outside[len(inputs) :], copies))
        return Round(results[: len(state)], require_tensors(results[len(state) :]))

    return build_loop(step, count, None, initial, [*inputs, *body.outside], unroll=copies, varying=body.varying)


@converts("Scan")
def scan(
    *inputs: Item,
    body: Subgraph,
    num_scan_inputs: int,
    opset: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
    directions: Ints = (),
) -> tuple[Item, ...]:
    expect(0 < num_scan_inputs <= len(inputs), f"it cannot scan {num_scan_inputs} of {len(inputs)} inputs")

    def scan_one(given: list[ShapedExpr]) -> list[Item]:
        scanned = zip_longest(given[-num_scan_inputs:], scan_input_axes, scan_input_directions or directions)
        forwards = [_reversed_if(is_reversed, move_axis(each, axis or 0, 0)) for each, axis, is_reversed in scanned]
        state, rows = _build_scan(body, [*given[:-num_scan_inputs]], forwards)
        stacked = zip_longest(rows, scan_output_axes[: len(rows)], scan_output_directions[: len(rows)])
        outputs = (move_axis(_reversed_if(is_reversed, each), 0, axis or 0) for each, axis, is_reversed in stacked)
        return [*state, *outputs]

    if opset >= 9:
        return tuple(scan_one(require_tensors(list(inputs))))
    # The first version had a batch axis, and lengths.
    require(inputs[0] is None, "its input sequence_lens is not supported")
    batches = require_tensors(list(inputs[1:]))
    expect(batches and batches[0].rank, "its inputs must have a batch axis")

    def step(index: ShapedExpr, state: list[Item], outside: list[Item]) -> Round:
        given = [take(each, index) for each in require_tensors(outside)]
        return Round([], require_tensors(scan_one(given)))

    return tuple(build_loop(step, batches[0].shape[0], None, [], [*batches], unroll=1, varying=set())[1])
