"""Runs @main, and points at the first layer that differs from a reference. The reference is one of these:

  onnxruntime, litert, tflite-micro   that runtime, which runs FILE itself on the same inputs
  a file or a folder of tensors       .npz, .safetensors, or .npy and raw .bin files, matched to values by layer name,
                                      tensor name or %N, and to results as out0, out1 ...
  another program                     it gets the same inputs, and the results decide the exit status
  none                                FILE on the CPU, to check a --target

A float may be off by ATOL plus RTOL times its magnitude. ATOL is by default RTOL times its tensor's median magnitude,
with masked elements left out. An integer may be off by ATOL, which is by default 0.

examples: relay compare model.onnx --against onnxruntime --fill random --isolate
          relay compare model.tflite --inputs x.npz --against device_dump/ --atol 1
          relay compare after.relay --against before.relay --fill random
          relay compare model.relay --target native --fill random
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from relay.cli.inputs import (
    add_input_options,
    add_target_options,
    check_with_inputs,
    fill_missing_inputs,
    gather_inputs,
    read_inputs,
)
from relay.cli.programs import open_model
from relay.cli.tools.dumps import DumpNames, list_keyed_tensors
from relay.cli.tools.matcher import ReferenceMatcher, show_name
from relay.cli.tools.references import (
    ARRAY_SUFFIXES,
    FileKey,
    ReferenceTensor,
    ask_runtime,
    name_results,
    name_tensors,
    read_reference,
)
from relay.interp.backend import Backend
from relay.interp.comparison import find_difference
from relay.interp.tolerance import RTOL, Tolerance
from relay.interp.values import Value, flatten
from relay.ir.analysis.value_names import collect_named_values
from relay.ir.analysis.weights import recover_unprinted_names
from relay.ir.errors import RelayError, format_count, require
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Tuple
from relay.ir.op import op_name
from relay.ir.ops.random import DRAWS
from relay.ir.state import find_state
from relay.ir.support.progress import show_progress
from relay.runtime.formats import READERS
from relay.runtime.inputs import find_named_inputs
from relay.runtime.peers import PEERS, require_peer
from relay.runtime.probes import Inputs, list_calls, run_watching
from relay.runtime.targets import create_backend, resolve_target
from relay.runtime.tensor_files import TENSOR_SUFFIXES

_MOST_NAMES = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("--against", metavar="REFERENCE", help=f"{', '.join(PEERS)}, tensors, or another program")
    summary = "give each layer the reference's inputs, so that an error is seen only where it arises"
    parser.add_argument("--isolate", action="store_true", help=summary)
    parser.add_argument("--all", action="store_true", help="list every value, not only the ten worst")
    add_input_options(parser)
    add_target_options(parser)
    defaults = ", ".join(f"{rtol:g} for {dtype}" for dtype, rtol in RTOL.items())
    parser.add_argument("--rtol", type=float, help=f"the relative tolerance (default {defaults})")
    parser.add_argument("--atol", type=float, help="the absolute tolerance, for integers too")
    summary = "pass even if reference tensors match no value, as when passes have removed layers"
    parser.add_argument("--allow-unmatched", action="store_true", help=summary)


def run(options: argparse.Namespace) -> int:
    for flag in "rtol", "atol":
        if not 0 <= (getattr(options, flag) or 0) < float("inf"):
            options.usage_error(f"--{flag} must be a finite number that is not negative")
    if options.against is None and resolve_target(options.target) == "cpu":
        options.usage_error("the CPU can be compared only with something else: give --against or --target")
    options.seed = options.seed or 0  # Both sides must draw the same random numbers.
    comparison = _Comparison(options)
    if options.against is None:
        return comparison.check_against_cpu()
    if options.against in PEERS:
        return comparison.check_against_runtime(options.against)
    if (path := Path(options.against)).is_dir() or path.suffix.lower() in (*TENSOR_SUFFIXES, *ARRAY_SUFFIXES):
        return comparison.check_against_tensors(path)
    return comparison.check_against_program(path)


class _Comparison:
    """Each check gives the exit status."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.backend = options, create_backend(options.target, tf32=options.tf32)
        self.tolerance = Tolerance(options.rtol, options.atol, options.atol or 0, is_scaled=True)
        self.make_matcher = partial(ReferenceMatcher, tolerance=self.tolerance, isolate=options.isolate)

    def list_calls(self, module: IRModule) -> list[Expr]:
        return list_calls(module, keep_fused=self.backend.generates_c)

    def run_matching(self, matcher: ReferenceMatcher, inputs: Inputs, runs: int = 1) -> Value:
        """Each run after the first starts from the state that the one before has left."""
        module, inputs = matcher.module, copy(inputs)
        state = [param.name_hint for param in find_state(module["main"])]
        try:
            with show_progress("running and comparing"):
                for time in range(1, runs + 1):
                    result = run_watching(module, inputs, self.backend, matcher.watched, matcher, self.options.seed)
                    matcher.compare_results(result, time)
                    inputs.update(zip(state[::-1], [*flatten(result)][::-1]))
        finally:  # A run that fails may have gone wrong well before.
            for part in matcher.format_report(lists_all=self.options.all):
                print(part, end="\n\n")
        return result

    def check_against_runtime(self, name: str) -> int:
        require_peer(name, path := Path(self.options.file))
        module, inputs = gather_inputs(model := open_model(path, self.options), self.options)
        runs = 2 if find_state(module["main"]) else 1  # Only a second run shows that the first left the right state.
        with show_progress(f"running {name}"):
            reference = ask_runtime(name, path, model, module, inputs, self.options.signature, runs)
        matcher = self.make_matcher(module, self.list_calls(module), collect_named_values(module), reference)
        # The runtime draws other random numbers, so the program must go on with those.
        matcher.adopted = {call.span.layer for call in list_calls(module) if op_name(call) in DRAWS and call.span}
        self.run_matching(matcher, inputs, runs)
        require(matcher.rows, f"{name} gives no tensor that can be compared")
        return _summarize(matcher)

    def check_against_tensors(self, path: Path) -> int:
        module, inputs = gather_inputs(open_model(self.options.file, self.options), self.options)
        calls, main = self.list_calls(module), module["main"]
        reference, params = read_reference(path, module, calls), {param.name_hint: param for param in main.params}
        params |= {old: params[new] for old, new in recover_unprinted_names(main, module.functions.values()).items()}
        names = {name: param for name, param in params.items() if not re.fullmatch(r"out\d+", name)}
        matcher = self.make_matcher(module, calls, names | collect_named_values(module), reference)
        results = name_results(flatten(self.run_matching(matcher, inputs)))
        if all(row.node in main.params and row.node is not main.body for row in matcher.rows):
            ours = ", ".join(map(repr, [*collect_named_values(module), "out0"][:3]))
            theirs = ", ".join(repr(tensor.name) for tensor in reference[:3]) or "nothing"
            raise RelayError(f"no tensor of {path} matches a value: it has {theirs}, and the program has {ours}")
        has_results = {each.name for each in results} <= {row.name for row in matcher.rows if row.node is main.body}
        if Path(self.options.file).suffix.lower() in READERS:  # A model states which of its layers are results.
            outputs = main.body.fields if isinstance(main.body, Tuple) else [main.body]
            has_results |= {row.node for row in matcher.rows}.issuperset(node for node in outputs if node.children)
        doubtful = [] if self.options.allow_unmatched else matcher.find_doubtful(has_results=has_results)
        if ignored := len(reference) - len(matcher.rows) - len(matcher.list_unmatched()):
            print(f"{format_count(ignored, 'file')} that the dump's index does not list: ignored")
        if not (status := _summarize(matcher)) and doubtful:
            advice = "name each as its value, or if the program has no such layers, give --allow-unmatched"
            raise RelayError(
                f"a wrong layer may have gone unchecked, as no value matches {_list_names(doubtful)}; {advice}"
            )
        return status

    def check_against_program(self, path: Path) -> int:
        (module, inputs), (other, other_inputs) = _open_both(path, self.options)
        ours, theirs = collect_named_values(module), collect_named_values(other)
        # A pass numbers the values afresh, so a `%12` means the same in both only if all names are the same.
        if ours.keys() != theirs.keys():
            ours, theirs = collect_named_values(module, in_text=False), collect_named_values(other, in_text=False)
        names = {node: name for name, node in theirs.items() if name in ours}
        reference, times = list[ReferenceTensor](), Counter[Expr]()

        def record(node: Expr, value: Value) -> None:
            times[node] += 1
            reference.extend(name_tensors(dict(list_keyed_tensors(names[node], value, times[node]))))

        with show_progress(f"running {path}"):
            expected = run_watching(other, other_inputs, Backend(), names, record, self.options.seed)
        reference += name_results(flatten(expected))
        return self.judge_results(self.make_matcher(module, self.list_calls(module), ours, reference), inputs, expected)

    def check_against_cpu(self) -> int:
        module, inputs = gather_inputs(open_model(self.options.file, self.options), self.options)
        calls, names, reference = list_calls(module, keep_fused=True), DumpNames(module), list[ReferenceTensor]()

        def record(call: Expr, value: Value) -> None:
            reference.extend(ReferenceTensor(unquote(stem), each, [FileKey(stem)]) for stem, each in names(call, value))

        with show_progress("running on the CPU"):
            expected = run_watching(module, inputs, Backend(), calls, record, self.options.seed)
        reference += name_results(flatten(expected))
        return self.judge_results(self.make_matcher(module, calls, {}, reference), inputs, expected)

    def judge_results(self, matcher: ReferenceMatcher, inputs: Inputs, expected: Value) -> int:
        """Isolated, the results come from the reference's values, so each layer must agree too."""
        result, is_same_program = self.run_matching(matcher, inputs), self.options.against is None
        problem = find_difference(result, expected, self.tolerance, same_dtypes=False, skip_functions=is_same_program)
        differing, matched = matcher.list_differing(), f"{format_count(len(matcher.rows), 'value')} matched"
        if differing and self.options.isolate:
            print(f"{matched}; {len(differing)} differed")
            return 1
        if is_same_program and not (differing or problem):
            print(f"{self.options.target} agrees with the CPU")
        print(f"{matched}; the results {f'differ: {problem}' if problem else 'agree'}")
        return int(bool(problem))


def _summarize(matcher: ReferenceMatcher) -> int:
    matched, unmatched, differing = len(matcher.rows), matcher.list_unmatched(), len(matcher.list_differing())
    if unmatched:
        print(f"matching no value: {_list_names(unmatched)}")
    total = format_count(matched + len(unmatched), "tensor")
    print(f"{matched} of {total} matched a value; {differing or 'none'} differed")
    return int(bool(differing))


def _list_names(tensors: Sequence[ReferenceTensor]) -> str:
    more = f" and {len(tensors) - _MOST_NAMES} more" if len(tensors) > _MOST_NAMES else ""
    return ", ".join(show_name(tensor.name) for tensor in tensors[:_MOST_NAMES]) + more


def _open_both(other: Path, options: argparse.Namespace) -> list[tuple[IRModule, Inputs]]:
    """Both programs, checked, with their inputs. Each takes what it lacks from the other, as a model's weights."""
    models = open_model(options.file, options), open_model(other, options, is_second=True)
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
