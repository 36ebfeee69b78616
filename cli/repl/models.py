"""Joins a model to the session's variables, so that `@main(%x)` and `%12` mean something."""

from collections.abc import Mapping
from functools import cached_property

from relay.cli.tools.cut import cut
from relay.ir.analysis.value_names import collect_named_values
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, GlobalVar, Var
from relay.ir.passes.normal_forms.graph_normal_form import ToGraphNormalForm
from relay.ir.text.names import format_local
from relay.ir.traversal import rewrite


class SessionModel:
    """The checked definitions of a session, seen as a model: a @main with weights and named values."""

    def __init__(self, module: IRModule) -> None:
        self.module = module

    @cached_property
    def _graph(self) -> IRModule:
        return ToGraphNormalForm()(self.module)

    @cached_property
    def _values(self) -> dict[Var, Expr]:
        named = collect_named_values(self._graph) if "main" in self.module else {}
        return {Var(name.removeprefix("%"), node.known_type): node for name, node in named.items()}

    @cached_property
    def names(self) -> dict[str, Var]:
        """A stand-in for each `%12`, layer and tensor, for the parser."""
        return {var.name_hint: var for var in self._values}

    def complete_calls(self, expr: Expr, variables: Mapping[str, Expr], inputs: dict[str, Expr]) -> Expr:
        """`expr` with the arguments that calls leave out taken from `variables`, and with the stand-ins computed.

        Those are computed from `inputs`, in which a call of @main leaves its arguments.
        """

        def complete(old: Expr, node: Expr) -> Expr:
            if isinstance(node, Call) and isinstance(node.op, GlobalVar) and node.op in self.module:
                node = self._with_all_arguments(node, node.op, variables)
                if isinstance(node.op, GlobalVar) and node.op.name_hint == "main":
                    inputs.update((param.name_hint, arg) for param, arg in zip(self.module["main"].params, node.args))
            elif isinstance(node, Var) and node in self._values:
                part = cut(self._graph, {}, [self._values[node]], from_main=True)["main"]
                known = self._by_parameter("main", variables) | inputs
                for param in (param for param in part.params if param.name_hint not in known):
                    advice = "call @main first, or give it a value with `let`"
                    raise RelayError(f"{format_local(node.name_hint)} needs {format_local(param.name_hint)}; {advice}")
                return Call(part, [known[param.name_hint] for param in part.params])
            return node

        return rewrite(expr, complete)

    def _by_parameter(self, name: str, variables: Mapping[str, Expr]) -> dict[str, Expr]:
        return as_printed(variables, recover_unprinted_names(self.module[name], self.module.functions.values()))

    def _with_all_arguments(self, call: Call, callee: GlobalVar, variables: Mapping[str, Expr]) -> Call:
        names = [param.name_hint for param in self.module[callee].params]
        if len(call.args) >= len(names):
            return call
        known = self._by_parameter(callee.name_hint, variables)
        # Arguments go to the parameters that have no variable, then to those that they are named for, then in order.
        by_need = sorted(names, key=lambda name: (name in known, known.get(name) not in call.args))
        lacking = [name for name in by_need[len(call.args) :] if name not in known]
        if len(lacking) == len(names) - len(call.args):
            return call  # The checker counts the arguments.
        if lacking:
            raise RelayError(f"no argument or variable gives {format_local(lacking[0])}; :load its weights", call.span)
        given = dict(zip(sorted(by_need[: len(call.args)], key=names.index), call.args))
        return Call(callee, [given.get(name) or known[name] for name in names], call.attrs, span=call.span)
