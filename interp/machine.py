"""The machine that runs a module. It keeps its own call stack, and a tail call reuses its caller's place on it."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial

import numpy as np

from relay.interp.backend import Backend
from relay.interp.code import APPLY, BRANCH, CALL, CLOSE, JUMP, MATCH, RETURN, Code, Compiler, Step
from relay.interp.values import Closure, DataValue, Value
from relay.ir.errors import RelayError, RelayRuntimeError
from relay.ir.limits import limits
from relay.ir.memory import collector_paused, reuse_freed_buffers
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Constructor, Expr, GlobalVar, OmittedConstant
from relay.ir.op import Op
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple, PatternVar

_SHORTEST_UNBUFFERED = 1024
"""NumPy copies the shorter rows of a broadcast into a buffer. Its own limit, 8192, doubles the time of a bias."""
_omitted: ContextVar[Mapping[str, Value]] = ContextVar("omitted_constants")


class Machine:
    """Runs the functions of a module whose types have been inferred."""

    def __init__(self, module: IRModule, backend: Backend) -> None:
        reuse_freed_buffers()
        self.backend = backend
        self.module = backend.prepare(module)
        self._globals: dict[str, Closure] = {}

    def global_function(self, name: str) -> Closure:
        """It is compiled when first called."""
        if name not in self._globals:
            self._globals[name] = Closure(Code(self.module[name]))
        return self._globals[name]

    def call(self, callee: Value, args: Sequence[Value], omitted: Mapping[str, Value] | None = None) -> Value:
        """`omitted` has, by name, the values for this call of the constants whose data the text left out."""
        token = _omitted.set(omitted or {})
        try:
            with np.errstate(all="ignore"):
                np.setbufsize(_SHORTEST_UNBUFFERED)  # It goes back with the errstate.
                return self._run(callee, list(args)) if isinstance(callee, Closure) else callee(*args)
        finally:
            _omitted.reset(token)

    def _compile(self, code: Code) -> list[Step]:
        with collector_paused():
            Compiler(code.function, self._leaf_value, self._action_for, self.backend.revise).compile(code)
        return code.steps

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
        return partial(self._omitted_value, node)

    def _omitted_value(self, node: OmittedConstant) -> Value:
        name = str(node.reference)
        if name not in _omitted.get():
            raise RelayError(f"{name} has no data, as the metadata section is left out; give an input of that name")
        return _omitted.get()[name]

    def _run(self, closure: Closure, args: list[Value]) -> Value:
        code = closure.code
        steps, position = code.steps or self._compile(code), 0
        frame = args + closure.captured + code.rest
        callers: list[tuple[list[Step], int, list[Value], int]] = []
        is_true, deepest = self.backend.is_true, limits.call_depth
        try:
            while True:
                kind, target, action, operands, dead, node = steps[position]
                position += 1
                args = [frame[register] for register in operands]
                if kind == CLOSE:
                    closure = frame[target] = Closure(action[0])
                    closure.captured = [frame[register] for register in action[1]]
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
                        continue
                    result = callee if kind == RETURN else callee(*args)
                    if kind != CALL:
                        if not callers:
                            return result
                        steps, position, frame, target = callers.pop()
                    frame[target] = result
                    del callee, result
        except RelayError as error:
            raise RelayRuntimeError(error.message, error.span or node.span) from error.__cause__
        except MemoryError:
            raise RelayRuntimeError("out of memory", node.span) from None


def _choose_arm(arms: list[tuple[Pattern, list[int], int]], value: Value, frame: list[Value]) -> int:
    for pattern, registers, first_step in arms:
        bound: list[Value] = []
        if matches(pattern, value, bound):
            for register, part in zip(registers, bound):
                frame[register] = part
            return first_step
    shown = value.constructor.name_hint if isinstance(value, DataValue) else "the value"
    raise RelayError(f"no arm of the match fits {shown}")


def matches(pattern: Pattern, value: Value, bound: list[Value]) -> bool:
    """Whether `value` fits. `bound` gains the values of the pattern's variables, in order."""
    if isinstance(pattern, PatternConstructor):
        if value.constructor.name_hint != pattern.constructor.name_hint:
            return False
        value = value.fields
    elif not isinstance(pattern, PatternTuple):
        if isinstance(pattern, PatternVar):
            bound.append(value)
        return True
    return all(matches(part, field, bound) for part, field in zip(pattern.patterns, value))
