"""The machine that runs a module. It keeps its own call stack, and a tail call reuses its caller's place on it."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from relay.interp.backend import Backend, is_volatile
from relay.interp.code import APPLY, BRANCH, CALL, CLOSE, JUMP, MATCH, RETURN, Code, Compiler, Instruction, PendingStep
from relay.interp.draws import Draws, current_draws
from relay.interp.values import Closure, DataValue, Value
from relay.ir.errors import RelayError, RelayInternalError, RelayRuntimeError
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Constructor, Expr, GlobalVar, OmittedConstant
from relay.ir.op import Op
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple, PatternVar
from relay.ir.support.memory import pause_collector, reuse_freed_buffers
from relay.ir.traversal import reachable

_omitted: ContextVar[Mapping[str, Value]] = ContextVar("omitted_constants")


class Machine:
    """Runs the functions of a module whose types have been inferred."""

    def __init__(self, module: IRModule, backend: Backend, draws: Draws | None = None) -> None:
        reuse_freed_buffers()
        self.backend, self.draws = backend, draws or Draws()
        self._source, self.module = module, backend.prepare(module)
        self._globals: dict[str, Closure] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self.backend, self.draws)

    def global_function(self, name: str) -> Closure:
        """It is compiled when first called."""
        if name not in self._globals:
            self._globals[name] = Closure(Code(self.module[name]))
        return self._globals[name]

    def call(self, callee: Value, args: Sequence[Value], omitted: Mapping[str, Value] | None = None) -> Value:
        """`omitted` has, by name, the values for this call of the constants whose data the text left out."""
        if self.backend.call_whole and isinstance(callee, Closure):
            return self.backend.call_whole(self.module, callee.code.function, args, omitted or {})
        earlier_omitted, earlier_draws = _omitted.set(omitted or {}), current_draws.set(self.draws)
        try:
            with np.errstate(all="ignore"):
                return self._run(callee, list(args)) if isinstance(callee, Closure) else callee(*args)
        finally:
            _omitted.reset(earlier_omitted)
            current_draws.reset(earlier_draws)

    def list_codes(self, name: str) -> list[Code]:
        """The code of a global function and then, if that is compiled, of the functions within it."""
        root = self.global_function(name).code
        return reachable([root], lambda code: [step.action[0] for step in code.steps if step.kind == CLOSE])[::-1]

    def compile(self, code: Code) -> list[Instruction]:
        return code.steps or self._compile(code)

    def _compile(self, code: Code) -> list[Instruction]:
        with pause_collector():
            hooks = self._leaf_value, self._action_for, self._revise, self.backend.external_action
            Compiler(code.function, *hooks).compile(code)
        return code.steps

    def _revise(self, steps: list[PendingStep]) -> list[PendingStep]:
        # A step joins a region only if its node is its target, so a copy of the node keeps it out.
        return self.backend.revise(
            [replace(step, node=_copy_node(step.node)) if is_volatile(step.node) else step for step in steps]
        )

    def _leaf_value(self, leaf: Expr) -> Value:
        match leaf:
            case Constant():
                return self.backend.constant(leaf)
            case GlobalVar():
                try:
                    return self.global_function(leaf.name_hint)
                except RelayError as error:
                    raise error.at(leaf.span) from None
            case Constructor():
                return partial(DataValue, leaf)
            case Op():
                return self.backend.operation(Call(leaf, ()))
        return ()

    def _action_for(self, node: Expr) -> Callable[..., Value]:
        if isinstance(node, Call):
            return self.backend.operation(node)
        assert isinstance(node, OmittedConstant)
        return partial(_find_omitted_value, node)

    def _run(self, closure: Closure, args: list[Value]) -> Value:
        code = closure.code
        steps, position = code.steps or self._compile(code), 0
        frame = args + closure.captured + code.rest
        if closure.own_register is not None:
            frame[closure.own_register] = closure
        callers: list[tuple[list[Instruction], int, list[Value], int]] = []
        is_true, deepest = self.backend.is_true, limits.call_depth
        try:
            while True:
                kind, target, action, operands, dead, node = steps[position]
                position += 1
                args = [frame[register] for register in operands]
                if kind == CLOSE:
                    frame[target] = _close(action[0], action[1], frame, target)
                for register in dead:
                    frame[register] = None
                if kind == APPLY:
                    frame[target] = action(*args)
                elif kind == BRANCH:
                    if not is_true(args[0]):
                        position = action
                elif kind == JUMP:
                    frame[target], position = args[0], action
                elif kind == MATCH:
                    position = _choose_arm(action, args[0], frame)
                elif kind != CLOSE:
                    callee = args.pop()
                    if kind != RETURN and type(callee) is Closure:
                        if kind == CALL:
                            callers.append((steps, position, frame, target))
                            if len(callers) > deepest:
                                limits.check("call_depth", len(callers), "the call depth")
                        code = callee.code
                        steps, position = code.steps or self._compile(code), 0
                        frame = args + callee.captured + code.rest
                        if callee.own_register is not None:
                            frame[callee.own_register] = callee
                        continue
                    result = callee if kind == RETURN else callee(*args)
                    if kind != CALL:
                        if not callers:
                            return result
                        steps, position, frame, target = callers.pop()
                    frame[target] = result
                    del callee, result
        except RelayInternalError as error:
            raise error.at(node.span) from error.__cause__
        except RelayError as error:
            raise RelayRuntimeError(error.message, error.span or node.span) from error.__cause__
        except MemoryError:
            raise RelayRuntimeError("out of memory", node.span) from None


def _copy_node(node: Expr) -> Expr:
    return node.with_children(node.children).set_type(node.known_type)


def _find_omitted_value(node: OmittedConstant) -> Value:
    name = str(node.reference)
    if name not in _omitted.get():
        raise RelayError(f"{name} has no data, as the metadata section is left out; give an input of that name")
    return _omitted.get()[name]


def _close(code: Code, registers: Sequence[int], frame: list[Value], target: int) -> Closure:
    closure = Closure(code)
    closure.captured = [frame[register] for register in registers]
    if target in registers:
        closure.own_register = len(code.function.params) + registers.index(target)
    return closure


def _choose_arm(arms: list[tuple[Pattern, list[int], int]], value: Value, frame: list[Value]) -> int:
    for pattern, registers, first_step in arms:
        bound: list[Value] = []
        if match_pattern(pattern, value, bound):
            for register, part in zip(registers, bound):
                frame[register] = part
            return first_step
    shown = value.constructor.name_hint if isinstance(value, DataValue) else "the value"
    raise RelayError(f"no arm of the match fits {shown}")


def match_pattern(pattern: Pattern, value: Value, bound: list[Value]) -> bool:
    """Whether `value` fits. `bound` gains the values of the pattern's variables, in order."""
    if isinstance(pattern, PatternConstructor):
        if value.constructor.name_hint != pattern.constructor.name_hint:
            return False
        value = value.fields
    elif not isinstance(pattern, PatternTuple):
        if isinstance(pattern, PatternVar):
            bound.append(value)
        return True
    return all(match_pattern(part, field, bound) for part, field in zip(pattern.patterns, value))
