"""Runs @main, and points at the first value that differs from a reference.

With --against, the reference is a .npz or .safetensors file or a folder of .npy files, matched to values by layer name,
tensor name or %N, and to results as out0, out1 ... A tensor that matches no value fails the comparison if it could be
a layer that went unchecked. The reference may also be another program, which gets the same inputs; then the results
decide the exit status. Without --against, the --target is compared with the CPU.

A float may be off by ATOL plus RTOL times its magnitude. ATOL is by default RTOL times its tensor's median magnitude,
with masked elements left out. An integer may be off by ATOL, which is by default 0.

examples: relay compare model.onnx --inputs x.npz --against device_dump/ --atol 1
          relay compare after.relay --against before.relay --fill random
          relay compare model.relay --target cuda-sim --fill random
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from relay.cli.inputs import add_input_options, check_with_inputs, fill_missing_inputs, load_with_inputs, read_inputs
from relay.cli.programs import open_model
from relay.cli.tools.dumps import list_keyed_tensors
from relay.cli.tools.matcher import ReferenceMatcher, show_name
from relay.cli.tools.references import ReferenceTensor, name_tensors, read_reference
from relay.interp.backend import Backend
from relay.interp.comparison import find_difference
from relay.interp.tolerance import RTOL, Tolerance
from relay.interp.values import Value, flatten, is_tensor
from relay.ir.analysis.value_names import collect_named_values
from relay.ir.analysis.weights import recover_unprinted_names
from relay.ir.errors import RelayError, format_count
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Tuple
from relay.ir.support.progress import show_progress
from relay.ir.tensor import Array
from relay.runtime.executor import Executor, create_executor
from relay.runtime.formats import READERS
from relay.runtime.inputs import find_named_inputs
from relay.runtime.probes import Inputs, run_watching
from relay.runtime.targets import TARGETS, create_backend, target_name
from relay.runtime.tensor_files import TENSOR_SUFFIXES

_MOST_NAMES = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("--against", type=Path, metavar="REFERENCE", help="tensors, or another program")
    add_input_options(parser)
    parser.add_argument("--target", choices=TARGETS, default="cpu", help="where FILE runs (default cpu)")
    parser.add_argument("--tf32", action="store_true", help="round float32 products' operands to use tensor cores")
    defaults = ", ".join(f"{rtol:g} for {dtype}" for dtype, rtol in RTOL.items())
    parser.add_argument("--rtol", type=float, help=f"the relative tolerance (default {defaults})")
    parser.add_argument("--atol", type=float, help="the absolute tolerance, for integers too")
    summary = "pass even if reference tensors match no value, as when passes have removed layers"
    parser.add_argument("--allow-unmatched", action="store_true", help=summary)


def run(options: argparse.Namespace) -> int:
    for flag in "rtol", "atol":
        if not 0 <= (getattr(options, flag) or 0) < float("inf"):
            options.usage_error(f"--{flag} must be a finite number that is not negative")
    options.seed = options.seed or 0  # Both sides must draw the same random numbers.
    tolerance = Tolerance(options.rtol, options.atol, options.atol or 0, is_scaled=True)
    if options.against is None and create_backend(options.target).generates_c:
        program = load_with_inputs(options.file, options)
        return _against_a_program(options, tolerance, [program, program])
    if options.against is None:
        return _against_the_cpu(options, tolerance)
    if options.against.is_dir() or options.against.suffix.lower() in TENSOR_SUFFIXES:
        return _against_tensors(options, tolerance)
    return _against_a_program(options, tolerance, _on_the_same_inputs(options))


def _run_matching(
    module: IRModule, inputs: Mapping[str, Any], options: argparse.Namespace, matcher: ReferenceMatcher
) -> Value:
    backend = create_backend(options.target, tf32=options.tf32)
    try:
        with show_progress("running and comparing"):
            result = run_watching(module, inputs, backend, matcher.watched, matcher, options.seed)
        for key, tensor in _results(result).items():
            matcher.compare(key, module["main"].body, tensor)
    finally:  # A run that fails may have gone wrong well before.
        if first := matcher.first_difference():
            print(f"{first}\n")
        if matcher.rows:
            print(f"{matcher.table()}\n")
    return result


def _results(result: Value) -> dict[str, Array]:
    return {f"out{index}": tensor for index, tensor in enumerate(flatten(result)) if is_tensor(tensor)}


def _against_tensors(options: argparse.Namespace, tolerance: Tolerance) -> int:
    module, inputs = load_with_inputs(options.file, options)
    reference, main = read_reference(options.against, module), module["main"]
    params = {param.name_hint: param for param in main.params}
    params |= {old: params[new] for old, new in recover_unprinted_names(main, module.functions.values()).items()}
    names = {name: param for name, param in params.items() if not re.fullmatch(r"out\d+", name)} | collect_named_values(
        module
    )
    matcher = ReferenceMatcher(module, names, reference, tolerance)
    results = _results(_run_matching(module, inputs, options, matcher))
    if all(row.node in main.params and row.node is not main.body for row in matcher.rows):
        ours = ", ".join(map(repr, [*collect_named_values(module), "out0"][:3]))
        theirs = ", ".join(repr(tensor.name) for tensor in reference[:3]) or "nothing"
        raise RelayError(f"no tensor of {options.against} matches a value: it has {theirs}, and the program has {ours}")
    has_results = results.keys() <= {row.name for row in matcher.rows if row.node is main.body}
    if Path(options.file).suffix.lower() in READERS:  # A model states which of its layers are results.
        outputs = main.body.fields if isinstance(main.body, Tuple) else [main.body]
        has_results |= {row.node for row in matcher.rows}.issuperset(node for node in outputs if node.children)
    doubtful = [] if options.allow_unmatched else matcher.find_doubtful(has_results=has_results)
    matched, differing = len(matcher.rows), sum(bool(row.difference.problem) for row in matcher.rows)
    unmatched = [tensor for tensor in matcher.unmatched.values() if not tensor.is_unlisted]
    if ignored := len(reference) - matched - len(unmatched):
        print(f"{format_count(ignored, 'file')} that the dump's index does not list: ignored")
    if unmatched:
        print(f"matching no value: {_list_names(unmatched)}")
    print(
        f"{matched} of {format_count(matched + len(unmatched), 'tensor')} matched a value; "
        f"{differing or 'none'} differed"
    )
    if doubtful and not differing:
        advice = "name each as its value, or if the program has no such layers, give --allow-unmatched"
        raise RelayError(
            f"a wrong layer may have gone unchecked, as no value matches {_list_names(doubtful)}; {advice}"
        )
    return int(bool(differing))


def _list_names(tensors: Sequence[ReferenceTensor]) -> str:
    more = f" and {len(tensors) - _MOST_NAMES} more" if len(tensors) > _MOST_NAMES else ""
    return ", ".join(show_name(tensor.name) for tensor in tensors[:_MOST_NAMES]) + more


def _on_the_same_inputs(options: argparse.Namespace) -> list[tuple[IRModule, Inputs]]:
    """Both programs, checked, with their inputs. Each takes what it lacks from the other, as a model's weights."""
    models = open_model(options.file, options), open_model(options.against, options, is_second=True)
    given = [read_inputs(model, options) for model in models]
    shared, ready, made_up = given[1] | given[0], [], []
    for model, own in zip(models, given):
        inputs = {name: shared[name] for name in find_named_inputs(model.module) if name in shared} | own
        module = check_with_inputs(model.module, inputs)
        made_up.append(fill_missing_inputs(module, inputs, options))
        shared |= made_up[-1]
        own |= inputs | made_up[-1]
        ready.append((module, own))
    if alone := [name for name in made_up[0] | made_up[1] if not all(name in inputs for _, inputs in ready)]:
        which = f"{format_count(len(alone), 'input')} that only one of the programs has, such as {alone[0]}"
        print(f"relay: --fill made up {which}, so they may differ for that reason", file=sys.stderr)
    return ready


def _against_a_program(options: argparse.Namespace, tolerance: Tolerance, both: list[tuple[IRModule, Inputs]]) -> int:
    (module, inputs), (other, other_inputs) = both
    ours, theirs = collect_named_values(module), collect_named_values(other)
    # A pass numbers the values afresh, so a `%12` means the same in both only if all names are the same.
    if ours.keys() != theirs.keys():
        ours, theirs = collect_named_values(module, in_text=False), collect_named_values(other, in_text=False)
    names = {node: name for name, node in theirs.items() if name in ours}
    reference, times = dict[str, Array](), Counter[Expr]()

    def record(node: Expr, value: Value) -> None:
        times[node] += 1
        reference.update(list_keyed_tensors(names[node], value, times[node]))

    with show_progress(f"running {options.against or 'on the CPU'}"):
        expected = run_watching(other, other_inputs, Backend(), names, record, options.seed)
    matcher = ReferenceMatcher(module, ours, name_tensors(reference | _results(expected)), tolerance)
    result = _run_matching(module, inputs, options, matcher)
    problem = find_difference(result, expected, tolerance, same_dtypes=False)
    print(
        f"{format_count(len(matcher.rows), 'value')} matched; "
        f"the results {f'differ: {problem}' if problem else 'agree'}"
    )
    return int(bool(problem))


def _against_the_cpu(options: argparse.Namespace, tolerance: Tolerance) -> int:
    from relay.cuda.comparison import ComparingBackend, RegionMismatch

    target = target_name(options.target)
    if target == "cpu":
        options.usage_error("the CPU can be compared only with something else: give --against or --target")
    backend = ComparingBackend(target, tf32=options.tf32)
    backend.tolerance = tolerance
    module, inputs = load_with_inputs(options.file, options)
    expected = create_executor(mod=module, seed=options.seed).evaluate()(**inputs)
    try:
        result = Executor(module, backend, seed=options.seed).evaluate()(**inputs)
    except RegionMismatch as first:
        print(first)
        return 1
    if problem := backend.difference(result, expected):
        message = f"every operator agrees, but small differences add up in the result: {problem}"
        print(RelayError(message, module["main"].body.span))
        return 1
    print(f"{target} agrees with the CPU, in {format_count(backend.operations, 'operator call')} and in the result")
    return 0
