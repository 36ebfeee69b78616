"""TVM's decorators for a user's passes. What they make has a name in the table, unless a built-in pass has it."""

import operator
from collections.abc import Callable, Iterable
from functools import partial, wraps
from pkgutil import resolve_name
from typing import Any

from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Function
from relay.ir.passes.pipeline.manager import FunctionPass, ModulePass, Pass, PassContext, map_functions
from relay.ir.passes.table import PASSES


def module_pass(
    pass_func: Any = None, opt_level: int = 0, name: str | None = None, required: Iterable[str] | None = None
) -> Any:
    """Makes a pass of a function `(mod, ctx) -> mod`, or of a class with such a method `transform_module`."""
    if pass_func is None:
        return partial(module_pass, opt_level=opt_level, name=name, required=required)
    return _make_pass(pass_func, ModulePass, opt_level, name, required)


def function_pass(
    pass_func: Any = None, opt_level: int = 0, name: str | None = None, required: Iterable[str] | None = None
) -> Any:
    """Makes a pass of a function `(func, mod, ctx) -> func`, or of a class with such a method `transform_function`.

    It is given each function of the module, with types.
    """
    if pass_func is None:
        return partial(function_pass, opt_level=opt_level, name=name, required=required)
    return _make_pass(pass_func, FunctionPass, opt_level, name, required)


def _on_each_function(transform: Callable[..., Function], module: IRModule, context: PassContext) -> IRModule:
    typed = infer_module(module)
    return map_functions(typed, lambda function: transform(function, typed, context))


def _make_pass(target: Any, kind: Any, opt_level: int, name: str | None, required: Iterable[str] | None) -> Any:
    title: str = name or target.__name__
    method, apply, of_function = _KINDS[kind]
    if not isinstance(target, type):
        made = of_function(target, partial(apply, target), opt_level, title, required)
        _name(title, wraps(target, updated=())(lambda: made))
        return made

    @wraps(target, updated=())
    class ClassPass(kind):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._instance, self._make_again = target(*args, **kwargs), partial(type(self), *args, **kwargs)
            super().__init__(partial(apply, getattr(self._instance, method)), opt_level, title, required)

        def __getattr__(self, attribute: str) -> Any:
            return getattr(object.__getattribute__(self, "_instance"), attribute)

        def __reduce__(self) -> tuple[Any, ...]:
            return self._make_again, ()

    _name(title, ClassPass)
    return ClassPass


def _name(title: str, create: Callable[..., Pass]) -> None:
    if not PASSES.is_built_in(title):
        PASSES.add(title, create)


class _Decorated(Pass):
    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        super().__init__(*args)
        self._home = f"{function.__module__}:{getattr(function, '__qualname__', '')}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As a decorator, the pass took its function's name, so pickle cannot find the function but can find it."""
        try:
            is_named = resolve_name(self._home) is self
        except (ImportError, AttributeError, ValueError):
            is_named = False
        return (resolve_name, (self._home,)) if is_named else super().__reduce_ex__(protocol)


class _OnModule(_Decorated, ModulePass):
    pass


class _OnEachFunction(_Decorated, FunctionPass):
    pass


_KINDS: dict[type[Pass], tuple[str, Callable[..., IRModule], type[_Decorated]]] = {
    ModulePass: ("transform_module", operator.call, _OnModule),
    FunctionPass: ("transform_function", _on_each_function, _OnEachFunction),
}
"""For each kind of pass: the method of a user's class, how it is applied, and what a user's function becomes."""
