"""Gives `dyn.*` operators their static forms. It folds as it goes, since each shape found may decide the next."""

from functools import partial

from relay.ir.analysis.calls import rebuild_call
from relay.ir.composite import composites, expand
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.op import declaration_of, op_name
from relay.ir.passes.cleanup.fold_constants import Folder, make_folder
from relay.ir.passes.rewriter import rewrite_module
from relay.ir.passes.table import register_pass


@register_pass(opt_level=2)
def DynamicToStatic(module: IRModule) -> IRModule:
    """Folds constants, and gives each `dyn.*` operator whose sizes are then known its static form."""
    return rewrite_module(module, partial(_Specializer, fold=make_folder(module.functions.values())))


class _Specializer(Folder):
    changes_results = True

    def operator(self, call: Call) -> Expr:
        declaration = declaration_of(call)
        has_static_form = declaration and declaration.twin and declaration.name in composites()
        node = self.attempt(self.static_form, call, op_name(call)) if has_static_form else call
        return super().operator(node) if isinstance(node, Call) else node

    def static_form(self, call: Call, name: str) -> Expr | None:
        node = expand(self.with_values(call, composites()[name].known))
        return rebuild_call(node, node.args) if isinstance(node, Call) else node
