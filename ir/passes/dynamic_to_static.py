"""Gives `dyn.*` operators their static forms. It folds as it goes, since each shape found may decide the next."""

from functools import partial

from relay.ir.composite import composites, expand
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.passes.fold_constants import Evaluator, Folder
from relay.ir.passes.rewriter import rewrite_module, typed_call


def dynamic_to_static(module: IRModule, evaluate: Evaluator) -> IRModule:
    return rewrite_module(module, partial(_Specializer, evaluate=evaluate))


class _Specializer(Folder):
    changes_results = True

    def operator(self, call: Call) -> Expr:
        name = op_name(call) or ""
        node = self.attempt(self.static_form, call, name) if name.startswith("dyn.") and name in composites() else call
        return super().operator(node) if isinstance(node, Call) else node

    def static_form(self, call: Call, name: str) -> Expr | None:
        node = expand(self.with_values(call, composites()[name].known))
        return typed_call(node, node.args) if isinstance(node, Call) else node
