"""The typing rules of the language. Operators bring their own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from relay.ir.attrs import Attrs
from relay.ir.declaration import Declaration
from relay.ir.dims import ANY
from relay.ir.errors import RelayError, RelayTypeError, format_count, suggest_name
from relay.ir.inference.coverage import find_missing_case
from relay.ir.inference.elaboration import advise_naming, has_wide_operand, widen_literals, with_registered_operator
from relay.ir.inference.faults import Unreadable
from relay.ir.inference.signatures import (
    constructor_type,
    find_names,
    match_named_sizes,
    resolve_annotation,
    with_sizes,
)
from relay.ir.inference.solver import Consequence, PendingConstraint, Solver, instantiate_function
from relay.ir.module import IRModule
from relay.ir.nodes import (
    Call,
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
    with_sigil,
)
from relay.ir.op import Op, UnknownOp
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple, PatternVar
from relay.ir.scopes import Scopes, is_plain_chain
from relay.ir.source import Span
from relay.ir.traversal import post_order
from relay.ir.types import BOOL, UNIT, FuncType, IncompleteType, RefType, TupleType, Type
from relay.ir.variables import free_among


class Checker:
    """Finds the types in one global function or bare expression. `others` has the checkers of the globals."""

    def __init__(
        self,
        root: Expr,
        module: IRModule,
        solver: Solver,
        others: dict[str, Checker | None],
        unused: Sequence[Expr] = (),
    ) -> None:
        """Nodes in `unused` are checked too, whether or not `root` needs them."""
        self.root, self.module, self.solver, self.others = root, module, solver, others
        self.order = post_order(root, *unused)
        self.types: dict[Expr, Type] = {}
        self.signatures: dict[Function, FuncType] = {}
        self.let_values: dict[Expr, Expr] = {}
        self.consumers: dict[Expr, list[Let | Match]] = defaultdict(list)
        """The lets and matches that bind variables to a node's value."""
        self.globals: list[str] = []
        self.absent: dict[Expr, Type] = {}
        """The globals that were printed apart, with what their calls' comments tell of their types."""
        self.registered: dict[Expr, Call] = {}
        """The calls of unknown operators, each as it reads now."""
        self.wide_calls: set[Expr] = set()
        """The calls whose bare integers are int64."""
        self.results: dict[tuple[object, ...], Type] = {}
        self.ill_bound: set[Expr] = set()
        self.is_faulty = False
        for node in self.order:
            if type(node) is Call:
                continue
            if isinstance(node, GlobalVar):
                self.globals.append(node.name_hint)
            elif isinstance(node, (Let, Match)):
                self.consumers[node.children[0]].append(node)
                if isinstance(node, Let):
                    self.let_values[node.var] = node.value

    def check(self, *, is_global: bool) -> None:
        """A node whose fault the solver only records is left a hole, which agrees with every use."""
        types, solver, consumers = self.types, self.solver, self.consumers
        earlier_faults = len(solver.errors or ())
        with solver.report_at(self.root.span):
            self.check_variables(is_global=is_global)
        for node in self.order:
            if node not in types and (node.children or isinstance(node, Var)):
                try:
                    types[node] = self.call(node) if type(node) is Call else self.infer(node)
                except RelayError as error:
                    solver.report(error.at(node.span))
                    types[node] = IncompleteType()
            if node in consumers:
                for consumer in consumers[node]:
                    self.bind(consumer)
            if solver.woken:
                solver.propagate()
        with solver.report_at(self.root.span):
            types[self.root] = self.type_of(self.root)
        self.is_faulty |= len(solver.errors or ()) > earlier_faults

    def check_variables(self, *, is_global: bool) -> None:
        order = self.order[: self.order.index(self.root) + 1]
        if is_global and (free := free_among(order)):
            raise RelayTypeError(f"%{free[0].name_hint} is not bound in this function", free[0].span)
        if not is_plain_chain(order) and (misbound := Scopes(self.root, order).find_misbound()):
            raise RelayTypeError(f"%{misbound[0].name_hint} {misbound[1]}", misbound[0].span)

    def type_of(self, node: Expr) -> Type:
        """The type of one use of `node`. Leaves other than variables have no place of their own, so they come here."""
        if (known := self.types.get(node)) is not None:
            return known
        match node:
            case Var():
                return self.types.setdefault(node, self.infer(node))
            case GlobalVar():
                if node.name_hint not in self.others:
                    self.others[node.name_hint] = None
                    hint = suggest_name(node.name_hint, (var.name_hint for var in self.module), "@")
                    raise RelayTypeError(f"unknown function @{node.name_hint}{hint}")
                if (other := self.others[node.name_hint]) is None:
                    raise Consequence(f"@{node.name_hint} is unknown, or does not parse")
                return other.signature(self.module[node])
            case Constructor():
                return constructor_type(node, self.module)
            case Unreadable():
                self.is_faulty = True
                return IncompleteType()
            case UnknownOp():
                raise RelayTypeError(node.problem)
            case Op(declaration=Declaration() as declaration):
                inputs = [IncompleteType() for _ in declaration.inputs]
                return FuncType(inputs, self.operator(declaration, Call(node, (), span=self.root.span), inputs))
            case OmittedConstant(known_type=None):
                raise RelayTypeError(f"{node.reference} has neither data nor a `/* ty=... */` comment", node.span)
        return node.known_type or UNIT

    def annotation(self, annotation: Type | None, span: Span | None) -> Type:
        try:
            return resolve_annotation(annotation, self.module)
        except RelayError as error:
            raise error.at(span) from None

    def signature(self, function: Function) -> FuncType:
        if function not in self.signatures:
            result = self.annotation(function.ret_type, function.span)
            self.signatures[function] = FuncType(map(self.type_of, function.params), result, function.type_params)
        return self.signatures[function]

    def infer(self, node: Expr) -> Type:
        unify, type_of, span = self.solver.unify, self.type_of, node.span
        match node:
            case Let():
                return type_of(node.body)
            case Call():
                return self.call(node)
            case Var():
                value = self.let_values.get(node)
                if node.type_annotation is None and isinstance(value, Function):
                    return self.signature(value)
                return self.annotation(node.type_annotation, span)
            case Tuple(fields):
                return TupleType(map(type_of, fields))
            case TupleGetItem(value, index):
                field = partial(_field, index)
                return self.solver.when_known(
                    PendingConstraint([type_of(value)], field, span, "this field", needs_whole=False)
                )
            case Function(_, body):
                signature = self.signature(node)
                complaint = "the function returns {actual}, but its result type is {expected}"
                unify(signature.ret_type, type_of(body), complaint, body.span if body.children and body.span else span)
                return signature
            case If(cond, true_branch, false_branch):
                unify(BOOL, type_of(cond), "the condition must be a bool scalar, but is {actual}", span)
                complaint = "the branches have different types: {expected} and {actual}"
                return unify(type_of(true_branch), type_of(false_branch), complaint, span)
            case Match():
                return self.match(node)
            case RefCreate(value):
                return RefType(type_of(value))
            case RefRead(ref):
                return self.content(ref, span)
            case RefWrite(ref, value):
                complaint = "the reference holds {expected}, but the value written is {actual}"
                unify(self.content(ref, span), type_of(value), complaint, span)
                return UNIT
        raise AssertionError(type(node))

    def content(self, ref: Expr, span: Span | None) -> Type:
        content = IncompleteType()
        self.solver.unify(RefType(content), self.type_of(ref), "expected a reference, not {actual}", span)
        return self.solver.head(content)

    def bind(self, node: Let | Match) -> None:
        """Gives types to the variables of a `let` or `match`, as soon as the value that they name has one."""
        if isinstance(node, Let):
            try:
                self.define(node.var, self.type_of(node.value), node.span)
            except RelayError as error:
                self.solver.report(error.at(node.span))
            return
        for clause in node.clauses:
            try:
                self.pattern(clause.lhs, self.type_of(node.data), node.span)
            except RelayError as error:
                self.solver.report(error.at(node.span))
                self.ill_bound.add(node)

    def define(self, var: Var, value: Type, span: Span | None) -> None:
        if var.type_annotation is None and var not in self.types:
            self.types[var] = value
        else:
            complaint = f"%{var.name_hint} is declared as {{expected}}, but its value is {{actual}}"
            self.solver.unify(self.type_of(var), value, complaint, var.span or span)

    def pattern(self, pattern: Pattern, value: Type, span: Span | None) -> None:
        span = pattern.span or span
        if isinstance(pattern, PatternVar):
            self.define(pattern.var, value, span)
        elif isinstance(pattern, PatternConstructor | PatternTuple):
            if isinstance(pattern, PatternTuple):
                fields: Sequence[Type] = [IncompleteType() for _ in pattern.patterns]
                matched: Type = TupleType(fields)
            else:
                try:
                    built = instantiate_function(constructor_type(pattern.constructor, self.module))
                except RelayError as error:
                    raise error.at(span) from None
                fields, matched = built.arg_types, built.ret_type
                if len(fields) != len(pattern.patterns):
                    has = f"{pattern.constructor.name_hint} has {format_count(len(fields), 'field')}"
                    raise RelayTypeError(f"{has}, but the pattern gives {len(pattern.patterns)}", span)
            self.solver.unify(matched, value, "the pattern matches {expected}, but the value is {actual}", span)
            for part, field in zip(pattern.patterns, fields):
                self.pattern(part, self.solver.head(field), span)

    def match(self, node: Match) -> Type:
        result: Type = IncompleteType()
        for clause in node.clauses:
            complaint = "this arm gives {actual}, but those before it give {expected}"
            result = self.solver.unify(result, self.type_of(clause.rhs), complaint, clause.lhs.span or node.span)
        must_cover = node.complete and node not in self.ill_bound
        if must_cover and (missing := find_missing_case((clause.lhs for clause in node.clauses), self.module)):
            raise RelayTypeError(f"the match has no arm for {missing}; add one, or write `match?`")
        return result

    def call(self, node: Call) -> Type:
        """A model's calls mostly repeat an earlier one's operator, attributes and input types, and so its type."""
        form = (node.op, id(node.attrs), *map(self.types.get, node.args))
        if known := self.results.get(form):
            return known
        ty = self.new_call(node)
        # Constants are not among the types, so no call whose type may depend on one's value is kept.
        is_settled = all(each and not each.has_holes for each in (ty, *map(self.types.get, node.args)))
        if type(node.op) is Op and is_settled and node not in self.wide_calls:
            self.results[form] = ty
        return ty

    def new_call(self, node: Call) -> Type:
        if type(node.op) is UnknownOp:
            node = self.registered.setdefault(node, with_registered_operator(node))
        op = node.op
        if node.span and (stated := node.span.stated_type) and (absent := self.absent_among(node.children)):
            result = self.annotation(stated, node.span)
            args = [IncompleteType() if arg in absent else self.type_of(arg) for arg in node.args]
            self.absent |= dict(zip(node.children, [*args, FuncType(args, result)]))
            return result
        if isinstance(op, Op) and (declaration := op.declaration):
            if len(node.args) != len(declaration.inputs):
                advice = advise_naming(declaration) if len(node.args) > len(declaration.inputs) else ""
                raise RelayTypeError(f"{op.name}: {declaration.miscount(len(node.args))}{advice}")
            return self.operator(declaration, node, [self.type_of(arg) for arg in node.args])
        args = [self.type_of(arg) for arg in node.args]
        if isinstance(op, UnknownOp) and op.result_type:
            return self.annotation(op.result_type, node.span)
        callee, name = self.type_of(op), _describe(op)
        if node.attrs and not isinstance(op, GlobalVar | Function):
            raise RelayTypeError(f"only operators take attributes, and {name} is given {next(iter(node.attrs))}")
        apply = partial(self.apply, op, args, node.span)
        head = self.solver.head(callee)
        if isinstance(head, FuncType) and head.type_params:
            # Its holes may yet turn out to mention its type parameters, so it cannot be instantiated before.
            return self.solver.when_known(
                PendingConstraint([head], apply, node.span, "this call", guess=lambda _: True)
            )
        return apply([head])

    def absent_among(self, nodes: Sequence[Expr]) -> list[Expr]:
        return [node for node in nodes if isinstance(node, GlobalVar) and node not in self.module]

    def apply(self, op: Expr, args: list[Type], span: Span | None, callee: list[Type]) -> Type:
        (function,), name = callee, _describe(op)
        if isinstance(function, IncompleteType):
            result = IncompleteType()
            self.solver.unify(function, FuncType(args, result), f"{name} cannot be called as {{actual}}", span)
            return result
        if not isinstance(function, FuncType):
            raise RelayTypeError(f"{name} is {self.solver.resolve(function)}, which cannot be called")
        if len(args) != len(function.arg_types):
            raise RelayTypeError(f"{name} takes {format_count(len(function.arg_types), 'argument')}, not {len(args)}")
        instance = instantiate_function(function)
        for position, (parameter, arg) in enumerate(zip(instance.arg_types, args), 1):
            complaint = f"argument {position} of {name} must be {{expected}}, but is {{actual}}"
            cover = self.solver.unify(parameter, arg, complaint, span)
            if function.type_params and not cover.is_static:
                self.solver.widen(parameter, cover)
        sizes = (
            match_named_sizes(zip(function.arg_types, map(self.solver.resolve, args))) if function.has_variables else {}
        )
        if isinstance(op, GlobalVar):  # A name that only its result has is none of the caller's.
            sizes = dict.fromkeys(find_names([function.ret_type]), ANY) | sizes
        return with_sizes(self.solver.resolve(instance.ret_type), sizes)

    def operator(self, declaration: Declaration, call: Call, types: Sequence[Type]) -> Type:
        for ty in types:
            if ty.has_holes:
                solve = partial(self.operator_result, declaration, call)
                guess = partial(self.decide, declaration, call.attrs, call.span)
                waiting = PendingConstraint(types, solve, call.span, f"this {declaration.name}", guess=guess)
                declaration.check_attributes(call.attrs)  # At once, since the inputs may never be known.
                return self.solver.when_known(waiting)
        return self.operator_result(declaration, call, types)

    def operator_result(self, declaration: Declaration, call: Call, types: Sequence[Type]) -> Type:
        if not call.args:  # Such as the stand-in for an operator that is used as a value.
            return declaration.result_type(types, call.attrs)
        try:
            return declaration.call_type(call.args, types, call.attrs)
        except RelayError:
            if has_wide_operand(types):
                args, types = zip(*map(widen_literals, call.args, types))
                with suppress(RelayError):
                    result = declaration.call_type(args, types, call.attrs)
                    self.wide_calls.add(call)
                    return result
            raise

    def decide(self, declaration: Declaration, attrs: Attrs, span: Span | None, inputs: list[Type]) -> bool:
        """Lets an operator choose the types of inputs that nothing else determines."""
        for ty, decided in zip(inputs[1:], declaration.decided_inputs(inputs[0], attrs)):
            if decided and isinstance(ty, IncompleteType):
                self.solver.unify(decided, ty, f"{declaration.name} needs {{expected}}, not {{actual}}", span)
        takes_anything = all(annotation is Type for annotation in declaration.inputs.values())
        return takes_anything and not any(isinstance(ty, IncompleteType) for ty in inputs)

    def unknown_input(self) -> Var | None:
        """The first parameter or free variable that was left without a type."""
        inputs = self.root.params if isinstance(self.root, Function) else self.order
        unbound = (node for node in inputs if isinstance(node, Var) and node not in self.let_values)
        return next((var for var in unbound if isinstance(self.solver.head(self.types[var]), IncompleteType)), None)


def _field(index: int, inputs: list[Type]) -> Type:
    (value,) = inputs
    if not isinstance(value, TupleType):
        raise RelayTypeError(f"only a tuple has a field .{index}, and this is {value}")
    if not 0 <= index < len(value.fields):
        raise RelayTypeError(f"{value} has {format_count(len(value.fields), 'field')}, so there is no .{index}")
    return value.fields[index]


def _describe(callee: Expr) -> str:
    return with_sigil(callee) if isinstance(callee, Var | GlobalVar | Constructor) else "the callee"
