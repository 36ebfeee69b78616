"""Modules and expressions as text, in TVM's layout: each operand is bound to a `%N` at its first use."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count

from relay.ir.attrs import Attrs, MetaObject, MetaRef, walk_mentions
from relay.ir.limits import limits
from relay.ir.module import IRModule, TypeData
from relay.ir.nodes import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Match,
    OmittedConstant,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
)
from relay.ir.op import Op, UnknownOp
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple, PatternVar
from relay.ir.scopes import SCOPED, list_outer_operands
from relay.ir.support.memory import pause_collector
from relay.ir.text import names, reflection
from relay.ir.text.attrs_classes import ATTRS_CLASSES
from relay.ir.text.metadata import MetadataWriter
from relay.ir.text.types import TypePrinter, format_tuple
from relay.ir.text.values import ValuePrinter
from relay.ir.traversal import Task, post_order, reachable, trampoline
from relay.ir.types import Type
from relay.ir.variables import free_among

HEADER = '#[version = "0.0.5"]\n'
_REFERENCE_FORMS = {RefCreate: "ref", RefRead: "ref_read", RefWrite: "ref_write"}
_LONGEST_TYPE_COMMENT = 200


def astext(program: IRModule | Expr, *, header: bool = True, metadata: bool = True, labels: bool = True) -> str:
    """The text of a module or an expression. With `metadata`, parsing it gives a structurally equal program."""
    text = ""
    for piece in stream_text(program, header=header, metadata=metadata, labels=labels):
        text += piece  # CPython grows it in place, where `join` would hold all the weights' text twice.
    return text


@pause_collector()
def stream_text(
    program: IRModule | Expr, *, header: bool = True, metadata: bool = True, labels: bool = True
) -> Iterator[str]:
    """What `astext` joins. Written out one by one, they take little memory however large the weights are."""
    roots = [program] if isinstance(program, Expr) else list(program.functions.values())
    orders = [post_order(root) for root in roots]
    values = ValuePrinter(MetadataWriter(_missing_references(chain(*orders))), exact=metadata)
    numbers = count()  # TVM cannot read a module in which two functions bind the same `%N`.
    if isinstance(program, Expr):
        parts = [_Printer(orders[0], values, (), numbers, labels).expression()]
    else:
        definitions = program.type_definitions.values()
        reserved = [data.header.name_hint for data in definitions]
        parts = [_data_type(data, TypePrinter(values, reserved)) for data in definitions if data.constructors]
        for var, order in zip(program.functions, orders):
            parts.append(_Printer(order, values, reserved, numbers, labels).definition(var.name_hint))
        # TVM reads nothing after an extern type.
        parts += [_data_type(data, TypePrinter(values, reserved)) for data in definitions if not data.constructors]
    text = (HEADER if header else "") + "\n".join(parts)
    return chain([text, "\n"], values.metadata.section()) if metadata and values.metadata else iter([text])


def _data_type(data: TypeData, types: TypePrinter) -> str:
    head = f"type {names.format_word(data.header.name_hint)}{types.parameters(data.type_vars)}"
    if not data.constructors:
        return f"extern {head}\n"
    lines = (
        f"  {names.format_word(each.name_hint)}{f'({types.show_all(each.inputs)})' if each.inputs else ''},\n"
        for each in data.constructors
    )
    return f"{head} {{\n{''.join(lines)}}}\n"


def _missing_references(nodes: Iterable[Expr]) -> Iterator[MetaRef]:
    """The references to left-out metadata, whose indices new entries must not take."""
    held: set[object] = set()
    attributes: dict[int, Attrs] = {}  # Calls share them, and they are slow to hash.
    for node in nodes:
        if isinstance(node, Call):
            attributes[id(node.attrs)] = node.attrs
        elif isinstance(node, Var):
            held.update((node.type_annotation, node.virtual_device))
        elif isinstance(node, Function):
            held.update((node.attrs, node.ret_type))
        elif isinstance(node, OmittedConstant):
            held.update((node.reference, node.known_type))
        elif isinstance(node, UnknownOp):
            held.update((node.missing_attrs, node.result_type))
    return (value for value in reachable([*held, *attributes.values()], walk_mentions) if isinstance(value, MetaRef))


class _Printer:
    """Prints one global function or one bare expression."""

    def __init__(
        self, order: list[Expr], values: ValuePrinter, type_names: Iterable[str], numbers: Iterator[int], labels: bool
    ) -> None:
        self.root = order[-1]
        self.values = values
        self.types = TypePrinter(values, type_names)
        self.uses = Counter(chain.from_iterable(node.children for node in order))
        self.free = free_among(order)
        self.lines: list[str] = []
        self.names: dict[Expr, str] = {}
        self.namer = names.Namer()
        self.numbers = numbers
        self.shows_labels = labels
        self.attribute_texts: dict[tuple[Expr, int], list[str]] = {}

    def definition(self, name: str) -> str:
        assert isinstance(self.root, Function)
        if name == "main":
            self.keep_names(self.root.params)
        trampoline(self.function(self.root, f"def {names.format_global(name)}", "", 0, self.free))
        return "\n".join([*self.lines, ""])

    def expression(self) -> str:
        self.keep_names([*(self.root.params if isinstance(self.root, Function) else ()), *self.free])
        self.declare(self.free, 0)
        trampoline(self.block(self.root, 0))
        return "\n".join([*self.lines, ""])

    def keep_names(self, inputs: Iterable[Var]) -> None:
        """Inputs are given by name, so theirs are kept even where TVM cannot read them."""
        for var in inputs:
            if var.name_hint not in self.namer.taken:
                self.namer.taken.add(var.name_hint)
                self.names[var] = names.format_local(var.name_hint)

    def line(self, depth: int, text: str) -> None:
        self.lines.append("  " * depth + text)

    def declare(self, free: Iterable[Var], depth: int) -> None:
        for var in free:
            self.line(depth, f"free_var {self.binder(var)};")

    def block(self, expr: Expr, depth: int) -> Task[None]:
        """Prints a chain of lets and its result."""
        limits.check("block_depth", depth // 2, "the nesting of blocks", expr.span)  # A match arm is indented twice.
        while isinstance(expr, Let) and self.uses[expr] <= 1:
            yield self.let(expr, depth)
            expr = expr.body
        yield self.inline(expr, "", "", depth)

    def let(self, let: Let, depth: int) -> Task[None]:
        head = f"let {self.binder(let.var)} = "
        if isinstance(let.value, Function) and self.uses[let.value] > 1 and let.value not in self.names:
            # It needs a `%N`, and must stand inside the let in case it calls itself.
            self.line(depth, head + "(")
            yield self.block(let.value, depth + 1)
            self.line(depth, ");")
        else:
            yield self.inline(let.value, head, ";", depth)

    def inline(self, expr: Expr, before: str, after: str, depth: int) -> Task[None]:
        """Prints `expr` between `before` and `after`, preceded by bindings for the parts that need them."""
        is_inline = expr.children and expr not in self.names and self.uses[expr] <= 1
        for node in reachable(self.operands(expr) if is_inline else [expr], self.operands):
            if node.children and node not in self.names:
                name = self.temporary()
                if type(node) is not Call and isinstance(node, SCOPED):
                    yield self.compound(node, f"{name} = ", ";", depth)
                else:
                    self.lines.append(f"{'  ' * depth}{name} = {self.simple(node)};")
                self.names[node] = name
        if is_inline and isinstance(expr, SCOPED):
            yield self.compound(expr, before, after, depth)
        else:
            self.line(depth, before + (self.simple(expr) if is_inline else self.atom(expr)) + after)

    def operands(self, node: Expr) -> tuple[Expr, ...]:
        """The parts of `node` that are bound before its own text starts."""
        if node in self.names:
            return ()
        return node.children if type(node) is Call else () if isinstance(node, Let) else list_outer_operands(node)

    def temporary(self) -> str:
        while (name := str(next(self.numbers))) in self.namer.taken:
            pass
        return f"%{name}"

    def compound(self, node: Function | If | Match | Let, before: str, after: str, depth: int) -> Task[None]:
        comment = self.comment(node)
        if isinstance(node, Function):
            yield self.function(node, f"{before}fn ", comment + after, depth)
        elif isinstance(node, If):
            self.line(depth, f"{before}if ({self.atom(node.cond)}) {{")
            yield self.block(node.true_branch, depth + 1)
            self.line(depth, "} else {")
            yield self.block(node.false_branch, depth + 1)
            self.line(depth, "}" + comment + after)
        elif isinstance(node, Match):
            # TVM reads a bound match only in parentheses.
            before, after = (before + "(", ")" + after) if before else (before, after)
            self.line(depth, f"{before}match{'' if node.complete else '?'} ({self.atom(node.data)}) {{")
            for clause in node.clauses:
                self.line(depth + 1, f"{self.pattern(clause.lhs)} => {{")
                yield self.block(clause.rhs, depth + 2)
                self.line(depth + 1, "},")
            self.line(depth, "}" + comment + after)
        else:
            self.line(depth, before + "(")
            yield self.let(node, depth + 1)
            yield self.block(node.body, depth + 1)
            self.line(depth, ")" + after)

    def function(self, node: Function, before: str, after: str, depth: int, free: Iterable[Var] = ()) -> Task[None]:
        before += self.types.parameters(node.type_params)
        params = ", ".join([*map(self.binder, node.params), *self.values.fields(node.attrs.items())])
        result = "" if node.ret_type is None else f" -> {self.types.show(node.ret_type)}"
        self.line(depth, f"{before}({params}){result} {{")
        self.declare(free, depth + 1)
        yield self.block(node.body, depth + 1)
        self.line(depth, "}" + after)

    def binder(self, var: Var) -> str:
        text = self.atom(var)
        if var.virtual_device is not None:
            text += f" {{virtual_device={self.values.show(var.virtual_device)}}}"
        if var.type_annotation is not None:
            text += f": {self.types.show(var.type_annotation)}"
        return text + self.comment(var)

    def pattern(self, pattern: Pattern) -> str:
        match pattern:
            case PatternVar(var):
                return self.binder(var)
            case PatternTuple(parts):
                return format_tuple([self.pattern(part) for part in parts])
            case PatternConstructor(constructor, parts):
                return self.atom(constructor) + (f"({', '.join(map(self.pattern, parts))})" if parts else "")
        return "_"

    def simple(self, node: Expr) -> str:
        """A node that has no blocks, and whose operands all have names."""
        operands = [self.names.get(child) or self.atom(child) for child in node.children]
        if isinstance(node, Call):
            callee = operands.pop()
            arguments = ", ".join(operands + self.attributes(node))
            text = f"{callee}({arguments})" if arguments or not isinstance(node.op, Constructor) else callee
            if type(node.op) is UnknownOp:
                return text + self.comment(node, node.op.result_type)
            if node.span and (stated := node.span.stated_type):
                return text + self.comment(node, node.known_type or stated)
        elif isinstance(node, TupleGetItem):
            text = f"{operands[0]}.{node.index}"
            if text[1:] in self.namer.taken or not text.startswith("%"):
                text = f"({operands[0]}).{node.index}"
        elif isinstance(node, Tuple):
            text = format_tuple(operands)
        else:
            text = f"{_REFERENCE_FORMS[type(node)]}({', '.join(operands)})"
        ty = node.known_type
        return text + self.comment(node, ty if ty and ty.size <= _LONGEST_TYPE_COMMENT else None)

    def comment(self, node: Expr, ty: Type | None = None) -> str:
        label = node.span.label_text if self.shows_labels and node.span else ""
        stated = f" ty={self.types.show(ty)}" if ty else ""
        return f" /*{stated} span={label} */" if label else stated and f" /*{stated} */"

    def attributes(self, call: Call) -> list[str]:
        op, attrs = call.op, call.attrs
        if (known := self.attribute_texts.get((op, id(attrs)))) is not None:
            return known
        if isinstance(op, UnknownOp) and op.missing_attrs:
            return [str(op.missing_attrs), *self.values.fields(attrs.items())]
        if not (isinstance(op, Op) and op.declaration):
            return self.values.fields(attrs.items())
        texts = self.declared_attributes(op, attrs)
        if op.name == "arange":
            # TVM takes the length of the result from attributes that repeat the arguments.
            bounds = [arg if isinstance(arg, Constant) and self.values.exact else None for arg in call.args]
            return self.values.fields(zip(("start", "stop", "step"), bounds)) + texts
        self.attribute_texts[op, id(attrs)] = texts
        return texts

    def declared_attributes(self, op: Op, attrs: Attrs) -> list[str]:
        needs_metadata = self.values.exact and reflection.needs_metadata(op.name, attrs)
        if needs_metadata and op.declaration and not op.declaration.find_attribute_problem(attrs):
            return [self.values.show(MetaObject(ATTRS_CLASSES[op.name], attrs))]
        defaults = op.complete({})
        shown = [
            (name, value)
            for name, value in attrs.items()
            if reflection.is_needed(op.name, name) or repr(value) != repr(defaults.get(name, ...))
        ]
        if op.name in reflection.NEEDS_TYPE_KEY and self.values.exact:
            shown.append(("attrs_type_key", ATTRS_CLASSES[op.name]))
        return self.values.fields(shown)

    def atom(self, node: Expr) -> str:
        if node not in self.names:
            self.names[node] = self.leaf(node)
        return self.names[node]

    def leaf(self, node: Expr) -> str:
        match node:
            case Var():
                return "%" + self.namer.fresh(node.name_hint)
            case Constant():
                if literal := self.values.scalar(node):
                    return literal + self.comment(node)
                return self.values.show(node) + self.comment(node, node.known_type)
            case OmittedConstant():
                return str(node.reference) + self.comment(node, node.known_type)
            case GlobalVar():
                return names.format_global(node.name_hint)
            case Constructor():
                return names.format_word(node.name_hint)
            case UnknownOp(name=name, missing_attrs=None) if not names.is_word(name) or reflection.is_tvms(name):
                return names.quote(name)
            case Op():
                return names.format_word(node.name)
        return "()" + self.comment(node)
