"""Runs one case of a golden file."""

import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from relay import transform
from relay.cli.golden.directives import EXPECTATIONS, Case, Directive, Golden
from relay.cli.golden.listing import format_listing
from relay.cli.inputs import check_with_inputs, evaluate_literal, read_input
from relay.grammar.logs.reader import parse_log
from relay.grammar.parser import parse
from relay.interp.comparison import find_difference
from relay.interp.display import show
from relay.interp.tolerance import Tolerance, parse_tolerance
from relay.interp.values import Value, flatten
from relay.ir.equality import find_first_difference
from relay.ir.errors import RelayError, RelayTypeError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.state import find_state
from relay.runtime.executor import Executor
from relay.runtime.formats import ReadOptions
from relay.runtime.inputs import read_input_file
from relay.runtime.targets import create_backend
from relay.runtime.tensor_files import load_array, load_tensors

ERROR_PLACE = re.compile(r"(?:line ([0-9]{1,9})|(anywhere)):\s*")
_LARGEST_LITERAL = 2000
_WIDTH = 108


class Failure(NamedTuple):
    error: RelayError
    directive: Directive | None = None
    actual: str | None = None
    """What the directive would have to say for the case to pass, if it can be said."""


class _BrokenTest(Exception):
    """Holds a fault that is not the program's, and so is never what `expect-error` waits for."""


def run_case(golden: Golden, case: Case, target: str, reading: ReadOptions | None = None) -> list[Failure]:
    """The expectations of `case` that do not hold."""
    try:
        return _Run(golden, case, target).failures(reading or ReadOptions())
    except _BrokenTest as broken:
        return [Failure(broken.args[0])]


@contextmanager
def _blame_directive(directive: Directive | None) -> Iterator[None]:
    try:
        yield
    except RelayError as error:
        raise _BrokenTest(RelayError(error.message, directive.span) if directive else error) from None


def _failure(directive: Directive, message: str, actual: str | None = None) -> Failure:
    return Failure(RelayError(message, directive.span), directive, actual)


class _Run:
    def __init__(self, golden: Golden, case: Case, target: str) -> None:
        self.golden, self.case = golden, case
        self.tolerance = Tolerance()
        self.passes: list[Callable[[IRModule], IRModule]] = []
        with _blame_directive(None):
            self.backend = create_backend(target)
        if tolerance := case.last("tolerance"):
            with _blame_directive(tolerance):
                self.tolerance = parse_tolerance(tolerance.value)
        if passes := case.last("passes"):
            with _blame_directive(passes):
                self.passes = [transform.create_pass(name) for name in re.split(r"[,\s]+", passes.value)]

    def failures(self, reading: ReadOptions) -> list[Failure]:
        checks = {
            "expect": self.check_value,
            "expect-type": self.check_type,
            "expect-text": self.check_text,
            "expect-error": self.check_running_fails,
        }
        failures: list[Failure | None] = []
        try:
            module = _round_tripped(parse_log(self.golden.text, str(self.golden.path), reading.nth))
            module = self.check_module(reading.apply_types(module))
            for each in self.passes:
                module = infer_module(_round_tripped(each(module)))
            failures += (checks[each.name](each, module) for each in self.case.all(*EXPECTATIONS))
        except RelayError as error:
            expected = self.case.last("expect-error")
            failures.append(self.check_error(expected, error) if expected else Failure(error))
        return [failure for failure in failures if failure]

    def check_module(self, module: IRModule) -> IRModule:
        try:
            return infer_module(module)
        except RelayTypeError:
            if "main" not in module or all(param.known_type for param in module["main"].params):
                raise
        return check_with_inputs(module, self.read_inputs(module))

    def check_type(self, directive: Directive, module: IRModule) -> Failure | None:
        actual = str(module["main"].checked_type.ret_type)
        if actual.replace(" ", "") == "".join(directive.value.split()):
            return None
        return _failure(directive, "@main returns another type", actual)

    def check_text(self, directive: Directive, module: IRModule) -> Failure | None:
        actual = format_listing(module)
        return None if actual == directive.value else _failure(directive, "the program's text differs", actual)

    def check_running_fails(self, directive: Directive, module: IRModule) -> Failure:
        if "main" in module:
            self.result(module)
        return _failure(directive, "there is no error")

    def check_error(self, directive: Directive, error: RelayError) -> Failure | None:
        place = ERROR_PLACE.match(directive.value)
        words = " ".join(directive.value[place.end() if place else 0 :].split())
        message = " ".join(error.message.split())
        line = error.span.line if error.span and error.span.source.name == str(self.golden.path) else None
        is_placed = line == directive.program_line if place is None else bool(place[2]) or line == int(place[1])
        if is_placed and words and words in message:
            return None
        prefix = (place[0] if place else "") if is_placed else f"line {line}: " if line else "anywhere: "
        actual = f"{prefix.strip()} {words if words and words in message else message}".strip()
        return _failure(directive, "the error differs" if is_placed else "the error is elsewhere", actual)

    def check_value(self, directive: Directive, module: IRModule) -> Failure | None:
        result = self.result(module)
        if Path(directive.value).suffix.lower() in (".npy", ".npz"):
            with _blame_directive(directive):
                saved = self.saved_outputs(directive.value)
            problem = find_difference(tuple(flatten(result)), saved, self.tolerance)
            return _failure(directive, problem) if problem else None
        try:
            problem = find_difference(result, _evaluated(directive.value, module), self.tolerance)
        except RelayError as error:
            problem = error.message
        if problem is None:
            return None
        actual = show(result, _LARGEST_LITERAL, _LARGEST_LITERAL)
        with suppress(RelayError):
            if not find_difference(result, _evaluated(actual, module), self.tolerance):
                return _failure(directive, problem, textwrap.fill(actual, _WIDTH, break_on_hyphens=False))
        advice = "expect a file that `relay run -o` saved, or a smaller result"
        return _failure(directive, f"{problem}; the result, {show(result, 10, 10)}, has no literal: {advice}")

    def saved_outputs(self, name: str) -> tuple[Value, ...]:
        path = self.golden.path.parent / name
        if path.suffix.lower() == ".npy":
            return (load_array(path),)
        tensors = load_tensors(path)
        names = [f"out{index}" for index in range(len(tensors))]
        if tensors.keys() != set(names):
            raise RelayError(f"the tensors in {path} must be called out0, out1 and so on")
        return tuple(tensors[name] for name in names)

    def result(self, module: IRModule) -> Value:
        return Executor(module, self.backend, seed=0).evaluate()(**self.inputs(module))

    def read_inputs(self, module: IRModule) -> dict[str, Any]:
        folder, inputs = self.golden.path.parent, dict[str, Any]()
        for directive in self.case.all("input", "inputs"):
            with _blame_directive(directive):
                if directive.name == "inputs":
                    inputs |= read_input_file(folder / directive.value, module)
                    continue
                name, equals, text = (part.strip() for part in directive.value.removeprefix("%").partition("="))
                if not equals:
                    raise RelayError("expected `%NAME = VALUE`")
                inputs[name] = read_input(name, text, module, folder)
        return inputs

    def inputs(self, module: IRModule) -> dict[str, Any]:
        inputs, state = self.read_inputs(module), find_state(module["main"])
        for param in module["main"].params:
            if param.name_hint not in inputs and param not in state:
                message = f"the program is well typed, but to run it needs `// input: %{param.name_hint} = VALUE`"
                raise _BrokenTest(RelayError(message, param.span))
        return inputs


def _evaluated(text: str, module: IRModule) -> Value:
    return evaluate_literal(text, "<expect>", module, "no value is written here yet")


def _round_tripped(module: IRModule) -> IRModule:
    with _blame_directive(None):
        if differing := find_first_difference(module, parse(module.astext(), "<printed>")):
            message = f"{differing.definition} changes when it is printed and parsed again"
            raise RelayError(message, getattr(differing.left, "span", None))
    return module
