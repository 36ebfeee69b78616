"""Summarises a program: inputs, outputs, operators, bytes of parameters, multiply-accumulates, and what cannot run.

The data are the first parameter and the integer tensors that directly follow it; the constants and the other
parameters, but for state, count as weights. Multiply-accumulates are those of convolutions and dense matrix products,
with a loop's body counted once. A partitioned program also gets each region's share of them. For a small
program that stand-alone C can hold, the arena and the constants are those of `relay compile`.

example: relay info model.relay --json
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import Any

from relay.c.processors import CORES
from relay.cli.programs import open_model
from relay.cli.terminal import format_table
from relay.cli.tools.timings import format_memory
from relay.ir import dtypes
from relay.ir.analysis.cost import count_macs_by_function
from relay.ir.analysis.quantization import find_quantization, list_results
from relay.ir.analysis.weights import guess_data_params
from relay.ir.dims import Dim
from relay.ir.errors import RelayError, format_count
from relay.ir.inference import infer_module
from relay.ir.metadata import Metadata, find_metadata, name_sizes
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, OmittedConstant
from relay.ir.op import Op, UnknownOp
from relay.ir.state import find_state
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, TupleType, tensors_in
from relay.runtime.formats import list_signatures

_MOST_INPUTS, _LONGEST_TEXT = 12, 100
_MOST_PLANNED_BYTES, _MOST_PLANNED_CALLS = 1 << 24, 3000
"""A larger model fits no microcontroller, and would take seconds to plan."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    summary = "give the memory of stand-alone C for this target, however large the model is (default c)"
    parser.add_argument("--target", choices=CORES, help=summary)
    parser.add_argument("--json", action="store_true", help="print it all as JSON")


def run(options: argparse.Namespace) -> int:
    facts = summarize(open_model(options.file, options).freeze_weights(), options.target)
    facts["signatures"] = list_signatures(options.file)
    print(json.dumps(facts, indent=2) if options.json else _report(facts))
    return 0 if facts["well_typed"] else 1


def summarize(module: IRModule, target: str | None = None) -> dict[str, Any]:
    """What can be told of a module. For one that does not check, that is less."""
    problems, is_typed = [], True
    try:
        module = infer_module(module)
    except RelayError as error:
        problems, is_typed = [f"{error.span}: {error.message}" if error.span else error.message], False
    nodes = post_order(*module.functions.values())
    main = module["main"] if "main" in module else None  # noqa: SIM401
    typed = main if is_typed else None
    params, result = (main.params, main.ret_type) if main else ((), None)
    state = find_state(typed) if typed else {}
    weights = [
        *(param for param in params[len(guess_data_params(params)) :] if param not in state),
        *(node for node in nodes if isinstance(node, Constant | OmittedConstant)),
    ]
    work = count_macs_by_function(module, "main") if typed else {}
    macs = work.get(main) if main else None
    operators = Counter(node.op.name for node in nodes if isinstance(node, Call) and isinstance(node.op, Op))
    obstacles = [reason for reason in dict.fromkeys(_obstacles(nodes)) if not any(reason in each for each in problems)]
    quantized = find_quantization(typed) if typed else {}
    results = list_results(typed) if typed else []
    ends = {f"%{param.name_hint}": param for param in params} | {f"out{n}": node for n, node in enumerate(results)}
    is_small = _bytes(weights) <= _MOST_PLANNED_BYTES and operators.total() <= _MOST_PLANNED_CALLS
    metadata = find_metadata(main) if main else Metadata({}, [], {}, {})
    return {
        "well_typed": is_typed,
        "functions": [var.name_hint for var in module],
        "inputs": [{"name": param.name_hint, "type": str(param.type_annotation or "_")} for param in params],
        "state": [param.name_hint for param in state],
        "outputs": [str(ty) for ty in (result.fields if isinstance(result, TupleType) else [result]) if ty],
        "dimensions": _dimensions(main, metadata) if main else {},
        "metadata": {**metadata.props, **metadata.fields},
        "operators": dict(operators.most_common()),
        "parameter_bytes": _bytes(weights),
        "macs": macs if isinstance(macs, int) else None,
        "quantization": {name: quantized[node]._asdict() for name, node in ends.items() if node in quantized},
        "memory": _plan_memory(module, target) if typed and (target or is_small) else None,
        "regions": _regions(module, nodes, work, macs),
        "cannot_run": problems + obstacles + ([] if main else ["there is no @main"]),
    }


def _dimensions(main: Function, metadata: Metadata) -> dict[str, list[int | str]]:
    """The shapes of the inputs and outputs in which a size that is not known has a name."""
    ends = {f"%{each.name_hint}": (each.known_type, metadata.dim_names.get(each.name_hint)) for each in main.params}
    results = zip(tensors_in(main.ret_type) if main.ret_type else (), metadata.result_dim_names)
    ends |= {f"out{number}": pair for number, pair in enumerate(results)}
    shapes = {
        end: name_sizes(ty.shape, names) for end, (ty, names) in ends.items() if names and isinstance(ty, TensorType)
    }
    return {end: shape for end, shape in shapes.items() if any(isinstance(size, str) and size for size in shape)}


def _plan_memory(module: IRModule, target: str | None) -> dict[str, Any] | None:
    """What `relay compile` would print. Unless the user asked for it, a program that it refuses has no figures."""
    from relay.c.source import describe_memory
    from relay.c.tracing import lower_main

    with nullcontext() if target else suppress(RelayError):
        return describe_memory(lower_main(module, {}, CORES[target or "c"]))
    return None


def _regions(module: IRModule, nodes: list[Expr], work: dict[Function, Dim], total: Dim | None) -> list[dict[str, Any]]:
    """The functions that are marked as an external compiler's."""
    names = {function: var.name_hint for var, function in module.functions.items()}
    regions = []
    for function in (node for node in nodes if isinstance(node, Function) and node.attrs.get("Compiler")):
        macs = work.get(function, None if total is None else 0)
        regions.append(
            {
                "name": names.get(function) or str(function.attrs.get("global_symbol", "fn")),
                "compiler": str(function.attrs["Compiler"]),
                "calls": sum(isinstance(node, Call) and isinstance(node.op, Op) for node in post_order(function)),
                "macs": macs if isinstance(macs, int) else None,
                "share": macs / total if isinstance(macs, int) and isinstance(total, int) and total else None,
            }
        )
    return regions


def _bytes(nodes: Iterable[Expr]) -> int:
    tensors = (tensor for node in nodes if node.known_type for tensor in tensors_in(node.known_type))
    return sum(tensor.nbytes for tensor in tensors if tensor.is_static)


def _obstacles(nodes: list[Expr]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, UnknownOp):
            yield node.problem
        elif isinstance(node, Op) and node.declaration and node.declaration.cannot_run:
            yield f"{node.name}: {node.declaration.cannot_run}"
        for tensor in tensors_in(node.known_type) if node.known_type else ():
            if tensor.dtype not in dtypes.RUNNABLE:
                yield f"the dtype {tensor.dtype} cannot be computed with"
    if omitted := sum(isinstance(node, OmittedConstant) for node in nodes):
        yield f"the data of {format_count(omitted, 'constant')} is left out, and must be given as input or by --fill"


def _report(facts: dict[str, Any]) -> str:
    def show_type(end: str, ty: str) -> str:
        """With the names of dimensions, which `--shape` takes, after it."""
        sizes = ", ".join(_show_text(size) or "?" for size in facts["dimensions"].get(end, ()))
        return f"{ty}  ({sizes})" if sizes else ty + " (state)" * (end[1:] in facts["state"])

    inputs = [(end := f"%{each['name']}", show_type(end, each["type"])) for each in facts["inputs"]]
    if len(inputs) > _MOST_INPUTS:
        inputs[_MOST_INPUTS:] = [(f"and {len(inputs) - _MOST_INPUTS} more", "(--json lists all)")]
    ends, signatures = facts["quantization"].items(), facts["signatures"]
    scales = [(name, f"scale {each['scale']:.9g}", f"zero point {each['zero_point']}") for name, each in ends]
    counts = [(str(count), name) for name, count in facts["operators"].items()]
    sections = {
        "signatures (for --signature)": "\n".join(map(_show_text, signatures)) if len(signatures) > 1 else "",
        f"inputs ({len(facts['inputs'])})": format_table(inputs),
        "outputs": "\n".join(show_type(f"out{number}", ty) for number, ty in enumerate(facts["outputs"])),
        "metadata": format_table([tuple(map(_show_text, pair)) for pair in facts["metadata"].items()]),
        "quantization": format_table(scales),
        f"operators ({format_count(sum(facts['operators'].values()), 'call')})": format_table(counts, right=(0,)),
        f"regions ({len(facts['regions'])})": _region_table(facts),
        "cannot run": "\n".join(facts["cannot_run"]),
    }
    lines = [f"{heading}\n  " + body.replace("\n", "\n  ") for heading, body in sections.items() if body]
    size, macs = facts["parameter_bytes"], facts["macs"]
    lines.append(f"parameter bytes       {size:,}" + (f" ({size / 2**20:.1f} MiB)" if size >= 2**20 else ""))
    lines.append(f"multiply-accumulates  {'not known' if macs is None else f'{macs:,}'}")
    return "\n".join([*lines, *(format_memory(facts["memory"]) if facts["memory"] else ())])


def _show_text(value: object) -> str:
    text = str(value)[:_LONGEST_TEXT] + "..." * (len(str(value)) > _LONGEST_TEXT)
    return text if text.isprintable() else repr(text)


def _region_table(facts: dict[str, Any]) -> str:
    regions, total = facts["regions"], facts["macs"]
    if not regions:
        return ""
    rows = [(each["macs"], each["calls"], each["compiler"], f"@{each['name']}") for each in regions]
    rest = None if total is None else total - sum(each["macs"] or 0 for each in regions)
    rows.append((rest, sum(facts["operators"].values()) - sum(each["calls"] for each in regions), "", "the host"))
    cells = [
        (f"{macs / total:.1%}" if total else "", "?" if macs is None else f"{macs:,}", str(calls), compiler, name)
        for macs, calls, compiler, name in rows
    ]
    return format_table([("share", "multiply-accumulates", "calls", "compiler", "region"), *cells], right=(0, 1, 2))
