"""Passes as objects, and the context that says which of them a pipeline runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from relay.ir.errors import RelayError, RelayTypeError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function

if TYPE_CHECKING:
    from relay.ir.passes.pipeline.instruments import PassInstrument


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
        instruments: Iterable[PassInstrument] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.opt_level = opt_level
        self.required_pass = _names(required_pass, "required_pass")
        self.disabled_pass = _names(disabled_pass, "disabled_pass")
        self.instruments = _instruments(instruments)
        self.config = dict(config or {})

    @staticmethod
    def current() -> PassContext:
        return _entered.get()[-1] if _entered.get() else _OUTERMOST

    def enables(self, info: PassInfo) -> bool:
        is_wanted = info.name in self.required_pass or info.opt_level <= self.opt_level
        return is_wanted and info.name not in self.disabled_pass

    def override_instruments(self, instruments: Iterable[PassInstrument] | None) -> None:
        """Replaces the instruments of a context that is in use."""
        replacements = _instruments(instruments)
        self._exit_instruments()
        self.instruments = replacements
        self._enter_instruments()

    def _enter_instruments(self) -> None:
        """If one fails, those before it are exited, and the context is left with none."""
        waiting, self.instruments = self.instruments, []
        try:
            for instrument in waiting:
                instrument.enter_pass_ctx()
                self.instruments.append(instrument)
        except BaseException:
            self._exit_instruments()
            self.instruments = []
            raise

    def _exit_instruments(self) -> None:
        entered, self.instruments = self.instruments, []
        for instrument in entered:
            instrument.exit_pass_ctx()
        self.instruments = entered

    def __enter__(self) -> Self:
        self._enter_instruments()
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])
        self._exit_instruments()


def _instruments(given: Iterable[PassInstrument] | None) -> list[PassInstrument]:
    instruments = list(given or ())
    for each in instruments:
        if isinstance(each, type) or not hasattr(each, "should_run"):
            raise RelayError(f"an instrument is an instance of a class marked @pass_instrument, not {each!r}")
    return instruments


def _names(names: Iterable[str] | None, what: str) -> tuple[str, ...]:
    if isinstance(names, str):
        raise RelayError(f"{what} must be a list of names, not the string {names!r}")
    return tuple(names or ())


_OUTERMOST = PassContext()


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
        context = PassContext.current()
        if self.info.name not in context.required_pass:
            votes = [instrument.should_run(mod, self.info) for instrument in context.instruments]
            if not all(votes):
                return mod.copy()
        for instrument in context.instruments:
            instrument.run_before_pass(mod, self.info)
        result = self._checked_run(mod, context)
        for instrument in context.instruments:
            instrument.run_after_pass(result, self.info)
        return result

    def _checked_run(self, mod: IRModule, context: PassContext) -> IRModule:
        try:
            result = self._transform(mod.copy(), context)
        except RelayError as error:
            if not isinstance(error, RelayTypeError) or is_well_typed(mod):
                blame(error, "in", self.info.name)
            raise
        if not isinstance(result, IRModule):
            raise RelayError(f"{self.info.name} must return a module, not a {type(result).__name__}")
        return result

    def __repr__(self) -> str:
        return f"<pass {self.info.name} at opt_level {self.info.opt_level}>"


class ModulePass(Pass):
    """What `module_pass` makes."""


class FunctionPass(Pass):
    """What `function_pass` makes."""


def is_well_typed(module: IRModule) -> bool:
    try:
        infer_module(module)
    except RelayError:
        return False
    return True


def blame(error: RelayError, preposition: str, name: str) -> None:
    """Names a pass in an error, unless a pass within it is named already."""
    if "pass_name" not in vars(error):
        vars(error)["pass_name"] = name
        error.message = f"{error.message} ({preposition} the pass {name})"


def is_optimized(function: Function) -> bool:
    return not (function.attrs.get("Compiler") or function.attrs.get("SkipOptimization"))


def map_functions(module: IRModule, transform: Callable[[Function], Expr]) -> IRModule:
    """Transforms each function but those that are marked as another compiler's, and checks the result."""
    result = module.copy()
    for var, function in module.functions.items():
        if is_optimized(function):
            result[var] = transform(function)
    return infer_module(result)
