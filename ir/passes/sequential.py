"""A pipeline of passes."""

from collections.abc import Iterable

from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.passes.manager import Pass, PassContext
from relay.ir.passes.table import pass_named


class Sequential(Pass):
    """Runs, in order, those of `passes` that the current `PassContext` enables."""

    def __init__(
        self,
        passes: Iterable[Pass] | None = None,
        opt_level: int = 0,
        name: str = "sequential",
        required: Iterable[str] | None = None,
    ) -> None:
        super().__init__(self._run, opt_level, name, required)
        self.passes = list(passes or ())
        for each in self.passes:
            if not isinstance(each, Pass):
                raise RelayError(f"Sequential takes passes, such as FoldConstant(), not {each!r}")

    def _run(self, mod: IRModule, context: PassContext) -> IRModule:
        for each in self.passes:
            if context.enables(each.info):
                for step in (*map(pass_named, each.info.required), each):
                    mod = step(mod)
        return mod
