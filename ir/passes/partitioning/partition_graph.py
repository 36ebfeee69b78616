"""Makes each marked region a global function for its compiler."""

import re
from collections.abc import Sequence

from relay.ir.build import pack_values, project, tuple_of
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Constructor, Expr, Function, GlobalVar, Tuple, Var
from relay.ir.op import Op
from relay.ir.passes.partitioning.regions import (
    BEGIN,
    END,
    AnnotatedRegion,
    AnnotatedRegionSet,
    is_mark,
    mark_value,
    strip_host_marks,
)
from relay.ir.passes.table import register_pass
from relay.ir.rewrites.outlining import build_function
from relay.ir.traversal import reachable, rebuild_node, rewrite
from relay.ir.variables import free_vars


@register_pass(opt_level=0)
def PartitionGraph(module: IRModule, mod_name: str | None = "default", bind_constants: bool = True) -> IRModule:
    """Moves each region into a global marked with its `Compiler`, and removes all marks.

    The global is called `tvmgen_MODNAME_COMPILER_FUNCTION_N`. With `bind_constants` it holds the constants that it
    uses, which are otherwise passed to it.
    """
    module = infer_module(module)
    prefix = f"tvmgen_{mod_name}" if mod_name else "tvmgen"
    for var, function in list(module.functions.items()):
        if not function.attrs.get("Compiler"):
            root = rewrite(strip_host_marks(function), _with_ends_on_fields)
            module[var] = _Partitioner(module, root, prefix, var.name_hint, bind_constants).run()
    return infer_module(module)


def _with_ends_on_fields(old: Expr, node: Expr) -> Expr:
    """A region gives the fields of a tuple that it would build last, so that its results are not nested."""
    if is_mark(node, END) and isinstance(fields := node.args[0], Tuple):
        return tuple_of(
            each if isinstance(each, Constant) else mark_value(END, each, node.attrs.compiler) for each in fields
        )
    return node.set_type(old.known_type)


class _Partitioner:
    def __init__(self, module: IRModule, root: Expr, prefix: str, owner: str, bind_constants: bool) -> None:
        self.module, self.root, self.bind_constants = module, root, bind_constants
        self.prefix, self.owner = prefix, owner
        self.regions = AnnotatedRegionSet(root)
        self.new: dict[Expr, Expr] = {}

    def run(self) -> Expr:
        for step in reachable([self.step_of(self.root)], self.needs):
            missing = next((each for each in self.operands(step) if each not in self.new), None)
            if missing is not None and not isinstance(missing, Var):
                raise self.unavailable(missing)
            if isinstance(step, AnnotatedRegion):
                self.outline(step)
            else:
                self.new[step] = rebuild_node(step, self.new).set_type(step.known_type)
        return self.new[self.root]

    def step_of(self, node: Expr) -> Expr | AnnotatedRegion:
        return self.regions.get_region(node) or node

    def operands(self, step: Expr | AnnotatedRegion) -> Sequence[Expr]:
        if isinstance(step, Expr):
            return step.children
        used = (child for node in step.nodes for child in node.children)
        return [child for child in used if self.regions.get_region(child) is not step or is_mark(child, END)]

    def needs(self, step: Expr | AnnotatedRegion) -> list[Expr | AnnotatedRegion]:
        return list(map(self.step_of, self.operands(step)))

    def unavailable(self, node: Expr) -> RelayError:
        region = self.regions.get_region(node)
        if region and not is_mark(node, END):
            return RelayError(f"this value leaves a region of {region.target} without a compiler_end", node.span)
        span = node.span or node.children[0].span
        return RelayError(
            "a region cannot run as one function, since it needs this value, which needs the region", span
        )

    def outline(self, region: AnnotatedRegion) -> None:
        results = list(dict.fromkeys(end.args[0] for end in region.rets))
        if not results:
            self.new.update((begin, self.new[begin.args[0]]) for begin in region.args)
            return
        members = [node for node in region.nodes if not is_mark(node, BEGIN, END)]
        arguments = {begin: self.new[begin.args[0]] for begin in region.args} | {
            child: self.new[child] for node in members for child in node.children if self.step_of(child) is not region
        }
        variables: dict[Expr, Var] = {}
        inside: dict[Expr, Expr] = {}
        for number, (node, value) in enumerate(arguments.items()):
            stays = (self.bind_constants and _is_constant(value)) if is_mark(node, BEGIN) else _is_closed(value)
            if not stays and value not in variables:
                variables[value] = Var(f"{region.target}_{region.id}_i{number}", value.known_type)
            inside[node] = value if stays else variables[value]
        result = pack_values(results)
        name = self.name_for(region)
        attrs = {"Compiler": region.target, "Inline": 1, "Primitive": 1, "global_symbol": name}
        self.module[name] = build_function([*members, result], inside, attrs)
        call = Call(GlobalVar(name), variables, span=result.span).set_type(result.known_type)
        fields: dict[Expr, Expr] = {result: call}
        if len(results) > 1:
            fields = {each: project(call, index).set_span(each.span) for index, each in enumerate(results)}
        self.new.update((end, fields[end.args[0]]) for end in region.rets)

    def name_for(self, region: AnnotatedRegion) -> str:
        name = re.sub(r"[^A-Za-z0-9]", "_", f"{self.prefix}_{region.target}_{self.owner}_{region.id}")
        while name in self.module:
            name += "_"
        return name


def _is_constant(value: Expr) -> bool:
    return all(isinstance(each, Constant) for each in (value.fields if isinstance(value, Tuple) else [value]))


def _is_closed(value: Expr) -> bool:
    """Whether a region can refer to the value wherever it stands. It takes any other unmarked one as an input."""
    is_closed_function = isinstance(value, Function) and not free_vars(value)
    return is_closed_function or isinstance(value, Op | Constant | GlobalVar | Constructor)
