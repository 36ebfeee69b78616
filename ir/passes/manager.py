"""Passes as objects, and the context that says which of them a pipeline runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Function


class PassInfo(NamedTuple):
    opt_level: int
    name: str
    required: tuple[str, ...] = ()
    """The passes that a `Sequential` runs before this one."""


_entered: ContextVar[tuple[PassContext, ...]] = ContextVar("pass_contexts", default=())


class PassContext:
    """Settings for the passes that run within `with PassContext(...):`.

    A `Sequential` runs a pass that is not disabled, and is either required or of at most this `opt_level`.
    """

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        *,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.opt_level = opt_level
        self.required_pass = _names(required_pass, "required_pass")
        self.disabled_pass = _names(disabled_pass, "disabled_pass")
        self.config = dict(config or {})

    @staticmethod
    def current() -> PassContext:
        return _entered.get()[-1] if _entered.get() else PassContext()

    def enables(self, info: PassInfo) -> bool:
        is_wanted = info.name in self.required_pass or info.opt_level <= self.opt_level
        return is_wanted and info.name not in self.disabled_pass

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


def _names(names: Iterable[str] | None, what: str) -> tuple[str, ...]:
    if isinstance(names, str):
        raise RelayError(f"{what} must be a list of names, not the string {names!r}")
    return tuple(names or ())


class Pass:
    """Takes a module and returns a new one. Called directly, it runs whatever the context disables."""

    def __init__(
        self,
        transform: Callable[[IRModule, PassContext], IRModule],
        opt_level: int,
        name: str,
        required: Iterable[str] | None = None,
    ) -> None:
        self._transform = transform
        self.info = PassInfo(opt_level, name, _names(required, "required"))

    def __call__(self, mod: IRModule) -> IRModule:
        if not isinstance(mod, IRModule):
            raise RelayError(f"{self.info.name} takes a module, not a {type(mod).__name__}; use IRModule.from_expr")
        result = self._transform(mod.copy(), PassContext.current())
        if not isinstance(result, IRModule):
            raise RelayError(f"{self.info.name} must return a module, not a {type(result).__name__}")
        return result

    def __repr__(self) -> str:
        return f"<pass {self.info.name} at opt_level {self.info.opt_level}>"


def map_functions(module: IRModule, transform: Callable[[Function], Function]) -> IRModule:
    """Transforms each function but those that are marked as another compiler's, and checks the result."""
    result = module.copy()
    for var, function in module.functions.items():
        if not (function.attrs.get("Compiler") or function.attrs.get("SkipOptimization")):
            result[var] = transform(function)
    return infer_module(result)
