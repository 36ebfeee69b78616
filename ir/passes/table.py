"""The table of passes, by name. A built-in pass is a function in a group of this package, with one registration:

@register_pass(opt_level=1)
def RemoveCopies(module: IRModule, keep_first: bool = False) -> IRModule:
    "What it does."

That makes `relay.transform.RemoveCopies(keep_first=True)` a `Pass`, and `relay opt -p RemoveCopies` work.
"""

from collections.abc import Callable, Iterable
from functools import partial, wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec

from relay.ir.errors import RelayError, suggest_name
from relay.ir.module import IRModule
from relay.ir.passes.pipeline.manager import Pass, PassContext
from relay.ir.support.memory import pause_collector
from relay.ir.support.registry import Registry

Options = ParamSpec("Options")


class _Passes(Registry[Callable[..., Pass]]):
    """Passes import each other, so it is a look-up that loads them all, and not the import of one."""

    @property
    def entries(self) -> dict[str, Callable[..., Pass]]:
        if self._built_in is None:
            self.load_built_ins(depth=2)
        return self._entries

    def add(self, name: str, entry: Callable[..., Pass]) -> None:
        if not entry.__module__.startswith(self.package):
            super().add(name, entry)
        elif self._entries.setdefault(name, entry) is not entry:
            raise RelayError(f"there is already {self.noun} {name}")


PASSES = _Passes("a pass called", "relay.ir.passes")


def register_pass(
    opt_level: int, *, name: str = "", required: Iterable[str] = ()
) -> Callable[[Callable[Concatenate[IRModule, Options], IRModule]], Callable[Options, Pass]]:
    """Turns `transform(module, *options)` into a function of the options that gives a pass, and names it in the table.

    Its name is the function's, unless `name` is given. A `Sequential` runs the passes named `required` before it.
    """

    def register(transform: Callable[Concatenate[IRModule, Options], IRModule]) -> Callable[Options, Pass]:
        whole, title = signature(transform), name or transform.__name__
        options = whole.replace(parameters=list(whole.parameters.values())[1:], return_annotation=Pass)

        @wraps(transform)
        def create(*args: Options.args, **kwargs: Options.kwargs) -> Pass:
            try:
                options.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{title}() {error}") from None
            return Pass(partial(_apply, create, args, kwargs), opt_level, title, required)

        vars(create)["__signature__"] = options
        PASSES.add(title, create)
        return create

    return register


@pause_collector()
def _apply(create: Any, args: tuple[Any, ...], kwargs: dict[str, Any], module: IRModule, _: PassContext) -> IRModule:
    # It holds `create` since pickle finds that by its name, and not the function that it replaced.
    return create.__wrapped__(module, *args, **kwargs)


def create_pass(name: str, *args: Any, **kwargs: Any) -> Pass:
    """The pass called `name`, with the options given."""
    if name not in PASSES:
        known = ", ".join(sorted(PASSES))
        raise RelayError(f"unknown pass {name}{suggest_name(name, PASSES) or '; the passes are ' + known}")
    needed = [key for key, each in signature(PASSES[name]).parameters.items() if each.default is each.empty]
    try:
        return PASSES[name](*args, **kwargs)
    except TypeError as error:
        if args or kwargs:
            raise RelayError(str(error)) from None
        if not needed:
            raise
        raise RelayError(f"the pass {name} cannot be used by its name alone: it needs {', '.join(needed)}") from None
