"""Makes each match of a table's patterns one function, which a back end treats as one operator."""

from typing import Literal

from relay.ir.analysis.effects import Effects
from relay.ir.dataflow.graph import MatchContext
from relay.ir.dataflow.partitioning import outline_matches
from relay.ir.dataflow.patterns import DFPattern
from relay.ir.dataflow.tables import PATTERN_TABLES, PatternTable
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function
from relay.ir.passes.normal_forms.a_normal_form import name_nodes
from relay.ir.passes.pipeline.manager import map_functions
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0)
def MergeComposite(module: IRModule, pattern_table: PatternTable | Literal["registered"] = "registered") -> IRModule:
    """Moves the matches of each row's pattern that its check accepts into functions marked `Composite`.

    Rows are `(name, pattern)` or `(name, pattern, check)`, and earlier ones go first. By default they are those of
    every registered table.
    """
    if pattern_table == "registered":
        pattern_table = [row for table in PATTERN_TABLES.values() for row in table]
    require(isinstance(pattern_table, list | tuple), f"the pattern table must be a list, not {pattern_table!r}")
    for row in pattern_table:
        is_row = isinstance(row, list | tuple) and len(row) in (2, 3) and all(map(callable, filter(None, row[2:])))
        if not (is_row and isinstance(row[0], str) and isinstance(row[1], DFPattern)):
            raise RelayError(f"a row of a pattern table is (name, pattern) or (name, pattern, check), not {row!r}")
    effects = Effects(infer_module(module))

    def outline(function: Function) -> Expr:
        graph = MatchContext(function)
        for name, pattern, *check in pattern_table:
            if new := outline_matches(pattern, graph, {"Composite": name}, check[0] if check else None):
                graph = MatchContext(new[graph.root])
        return graph.root

    def merge(function: Function) -> Expr:
        result, scopes = outline(function), effects.scopes[function]
        if result is function or not any(node in effects for node in scopes.order):
            return result
        # A match's inputs run in the order of the pattern, so each effect is first pinned in its place by a `let`.
        return outline(name_nodes(scopes, effects.__contains__))

    return map_functions(effects.module, merge)
