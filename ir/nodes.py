"""Expressions. Nodes are immutable, `==` on them is identity, and a program is a DAG of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import FrozenInstanceError
from typing import TYPE_CHECKING, Any, Self

from relay.ir import dtypes, hooks, scalars
from relay.ir.attrs import NO_ATTRS, Attrs, MetaRef, freeze
from relay.ir.errors import RelayError
from relay.ir.source import Span
from relay.ir.types import FuncType, GlobalTypeVar, TensorType, Type, TypeVar

if TYPE_CHECKING:
    from relay.ir.patterns import Clause
    from relay.ir.tensor import Array, Tensor

_set = object.__setattr__


def _arithmetic(name: str, *, reflected: bool = False) -> Callable[[Expr, Expr | float], Expr]:
    def method(self: Expr, other: Expr | float) -> Expr:
        return hooks.build_binary(name, other, self) if reflected else hooks.build_binary(name, self, other)

    return method


class Program:
    """An expression or a module. It shows itself as Relay text."""

    __slots__ = ()

    def astext(self: Any, show_meta_data: bool = True) -> str:
        from relay.ir.text.printer import astext

        return astext(self, metadata=show_meta_data)

    def same_as(self, other: object) -> bool:
        return self is other

    def __repr__(self: Any) -> str:
        from relay.ir.text.printer import astext

        return astext(self, header=False, metadata=False)

    def _repr_html_(self) -> str:
        from relay.ir.text.html import highlight_text

        return highlight_text(repr(self))


class Expr(Program):
    """An expression. `children` are its direct parts, in the order in which they are evaluated."""

    __slots__ = ("children", "known_type", "span")
    __array_ufunc__ = None  # Makes `numpy_scalar * expr` come here.

    children: tuple[Expr, ...]
    known_type: Type | None
    """The type, once inference has found it."""
    span: Span | None

    def _initialize(self, children: tuple[Expr, ...], span: Span | None, known_type: Type | None = None) -> None:
        for child in children:
            if not isinstance(child, Expr):
                raise RelayError(f"{type(self).__name__} needs expressions, but was given {child!r}", span)
        _set(self, "children", children)
        _set(self, "span", span)
        _set(self, "known_type", known_type)

    def _set_fields(self, **fields: object) -> None:
        for name, value in fields.items():
            _set(self, name, value)

    @property
    def operands(self) -> tuple[Expr, ...]:
        """Its children, but for what a call calls."""
        return self.children

    def with_children(self, children: Sequence[Expr]) -> Expr:
        """A new node like this one, made of `children`. Its type is not known."""
        return self

    def set_type(self, ty: Type | None) -> Self:
        """Records the type of a node that was just built."""
        _set(self, "known_type", ty)
        return self

    def set_span(self, span: Span | None) -> Self:
        """Records the span of a node that was just built."""
        _set(self, "span", span)
        return self

    @property
    def checked_type(self) -> Any:
        if self.known_type is None:
            raise RelayError("this expression has no type yet: run transform.InferType() first", self.span)
        return self.known_type

    def astype(self, dtype: str) -> Expr:
        return hooks.build_call("cast", self, dtype=dtype)

    def __call__(self, *args: Expr) -> Call:
        return Call(self, args)

    def __neg__(self) -> Expr:
        return hooks.build_call("negative", self)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", reflected=True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", reflected=True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", reflected=True)
    __lt__, __le__ = _arithmetic("less"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater"), _arithmetic("greater_equal")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to {name}: nodes are immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        from relay.ir.pickling import reduce

        return reduce(self)

    def __repr__(self) -> str:
        return super().__repr__().rstrip("\n")


class Var(Expr):
    """A local variable. Its identity is the object; the name is only for people."""

    __slots__ = ("name_hint", "type_annotation", "virtual_device")
    name_hint: str
    type_annotation: Type | None
    virtual_device: object

    def __init__(
        self,
        name_hint: str,
        type_annotation: Type | None = None,
        span: Span | None = None,
        virtual_device: object = None,
    ) -> None:
        known = None if type_annotation is None or type_annotation.has_holes else type_annotation
        self._initialize((), span, known)
        _set(self, "name_hint", name_hint)
        _set(self, "type_annotation", type_annotation)
        _set(self, "virtual_device", virtual_device)

    @property
    def vid(self) -> Var:
        """What identifies the variable, which in TVM is an object apart."""
        return self

    def with_annotation(self, ty: Type | None) -> Var:
        """A new variable like this one, of type `ty`."""
        return Var(self.name_hint, ty, self.span, self.virtual_device)


class GlobalVar(Expr):
    """The name of a function of the module."""

    __slots__ = ("name_hint",)
    name_hint: str

    def __init__(self, name_hint: str, span: Span | None = None) -> None:
        self._initialize((), span)
        _set(self, "name_hint", name_hint)


class Constant(Expr):
    """A tensor, held as its little-endian bytes in row-major order."""

    __slots__ = ("raw",)
    known_type: TensorType
    raw: bytes | memoryview

    def __init__(self, data: Any, span: Span | None = None) -> None:
        import numpy as np

        array = np.asarray(data)
        self._initialize((), span, TensorType(array.shape, dtypes.from_numpy(array.dtype)))
        _set(self, "raw", array.astype(dtypes.to_numpy(self.known_type.dtype), copy=False).tobytes())

    @classmethod
    def from_bytes(cls, ty: TensorType, raw: bytes | memoryview, span: Span | None = None) -> Self:
        self = object.__new__(cls)
        self._initialize((), span, ty)
        _set(self, "raw", raw)
        return self

    @classmethod
    def scalar(cls, value: float, dtype: str, span: Span | None = None) -> Self:
        return cls.from_bytes(TensorType((), dtype), scalars.pack(value, dtype), span)

    @property
    def array(self) -> Array:
        """A read-only view of the data."""
        import numpy as np

        return np.frombuffer(self.raw, dtypes.to_numpy(self.known_type.dtype)).reshape(self.known_type.concrete_shape)

    @property
    def data(self) -> Tensor:
        from relay.ir.tensor import Tensor

        return self.array.view(Tensor)

    def item(self) -> float:
        """The value of a constant that has one element."""
        return scalars.unpack(self.raw, self.known_type.dtype)


class OmittedConstant(Expr):
    """`meta[relay.Constant][0]` in text without its metadata: a tensor whose value the caller must give."""

    __slots__ = ("reference",)
    reference: MetaRef

    def __init__(self, reference: MetaRef, ty: Type | None, span: Span | None = None) -> None:
        self._initialize((), span, ty)
        _set(self, "reference", reference)


class Constructor(Expr):
    """One way to build a value of the data type `belong_to`, from fields of the types `inputs`."""

    __slots__ = ("belong_to", "inputs", "name_hint")
    name_hint: str
    inputs: tuple[Type, ...]
    belong_to: GlobalTypeVar

    def __init__(self, name_hint: str, inputs: Iterable[Type], belong_to: GlobalTypeVar) -> None:
        self._initialize((), None)
        self._set_fields(name_hint=name_hint, inputs=tuple(inputs), belong_to=belong_to)

    @property
    def tag(self) -> int:
        """A number that differs from every other constructor's."""
        return int.from_bytes(repr((self.belong_to.name_hint, self.name_hint)).encode())


class Callee(Expr):
    """An expression that gives meaning to the attributes of its calls: an operator."""

    __slots__ = ()

    def complete(self, attrs: Mapping[str, Any]) -> Attrs:
        raise NotImplementedError


class Call(Expr):
    """A call. For an operator, `attrs` has every attribute, with defaults for those not given."""

    __slots__ = ("args", "attrs", "given_type_args", "op")
    __match_args__ = ("op", "args", "attrs")
    op: Expr
    args: tuple[Expr, ...]
    attrs: Attrs
    given_type_args: tuple[Type, ...]

    def __init__(
        self,
        op: Expr,
        args: Iterable[Expr],
        attrs: Mapping[str, Any] | None = None,
        type_args: Iterable[Type] | None = None,
        span: Span | None = None,
    ) -> None:
        args = tuple(args)
        self._initialize((*args, op), span)
        _set(self, "op", op)
        _set(self, "args", args)
        _set(self, "attrs", op.complete(attrs or NO_ATTRS) if isinstance(op, Callee) else freeze(attrs or NO_ATTRS))
        _set(self, "given_type_args", tuple(type_args) if type_args else ())

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.args

    def with_children(self, children: Sequence[Expr]) -> Call:
        return Call(children[-1], children[:-1], self.attrs, self.given_type_args, self.span)

    def with_args(self, args: Sequence[Expr], span: Span | None) -> Call:
        """A call like this one. Its attributes are complete already, which saves half the time of building one."""
        call = object.__new__(Call)
        call._initialize((*args, self.op), span)
        _set(call, "op", self.op)
        _set(call, "args", tuple(args))
        _set(call, "attrs", self.attrs)
        _set(call, "given_type_args", self.given_type_args)
        return call

    @property
    def type_args(self) -> tuple[Type, ...]:
        """Once types are known: those of an operator's arguments, or what a function's type parameters stand for."""
        types, callee = [arg.known_type for arg in self.args if arg.known_type], self.op.known_type
        if self.known_type is None or len(types) < len(self.args):
            return self.given_type_args
        if isinstance(callee, FuncType):
            return callee.arguments_for(FuncType(types, self.known_type))
        return tuple(types) if isinstance(self.op, Callee) else self.given_type_args


class Tuple(Expr):
    __slots__ = ()
    __match_args__ = ("fields",)

    def __init__(self, fields: Iterable[Expr], span: Span | None = None) -> None:
        self._initialize(tuple(fields), span)

    @property
    def fields(self) -> tuple[Expr, ...]:
        return self.children

    def with_children(self, children: Sequence[Expr]) -> Tuple:
        return Tuple(children, self.span)

    def __getitem__(self, index: int) -> Expr:
        return self.children[index]

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.children)

    def __len__(self) -> int:
        return len(self.children)

    def __bool__(self) -> bool:
        return True


class TupleGetItem(Expr):
    __slots__ = ("index", "tuple_value")
    __match_args__ = ("tuple_value", "index")
    tuple_value: Expr
    index: int

    def __init__(self, tuple_value: Expr, index: int, span: Span | None = None) -> None:
        self._initialize((tuple_value,), span)
        self._set_fields(tuple_value=tuple_value, index=index)

    def with_children(self, children: Sequence[Expr]) -> TupleGetItem:
        return TupleGetItem(children[0], self.index, self.span)


class Function(Expr):
    __slots__ = ("attrs", "body", "params", "ret_type", "type_params")
    __match_args__ = ("params", "body")
    params: tuple[Var, ...]
    body: Expr
    ret_type: Type | None
    type_params: tuple[TypeVar, ...]
    attrs: Attrs

    def __init__(
        self,
        params: Iterable[Var],
        body: Expr,
        ret_type: Type | None = None,
        type_params: Iterable[TypeVar] | None = None,
        attrs: Mapping[str, Any] | None = None,
        span: Span | None = None,
    ) -> None:
        params = tuple(map(_variable, params))
        self._initialize((*params, body), span)
        _set(self, "params", params)
        _set(self, "body", body)
        _set(self, "ret_type", ret_type)
        _set(self, "type_params", tuple(type_params or ()))
        _set(self, "attrs", freeze(attrs) if attrs else NO_ATTRS)

    def with_children(self, children: Sequence[Any]) -> Function:
        return Function(children[:-1], children[-1], self.ret_type, self.type_params, self.attrs, self.span)

    def with_attr(self, attr_key_or_dict: str | Mapping[str, Any], attr_value: object = None) -> Function:
        added = {attr_key_or_dict: attr_value} if isinstance(attr_key_or_dict, str) else attr_key_or_dict
        return Function(self.params, self.body, self.ret_type, self.type_params, {**self.attrs, **added}, self.span)

    with_attrs = with_attr

    def without_attr(self, attr_key: str) -> Function:
        kept = {key: value for key, value in self.attrs.items() if key != attr_key}
        return Function(self.params, self.body, self.ret_type, self.type_params, kept, self.span)


class Let(Expr):
    """`let var = value; body`. A `value` that is a function may call itself through `var`."""

    __slots__ = ("body", "value", "var")
    __match_args__ = ("var", "value", "body")
    var: Var
    value: Expr
    body: Expr

    def __init__(self, variable: Var, value: Expr, body: Expr, span: Span | None = None) -> None:
        self._initialize((value, _variable(variable), body), span)
        self._set_fields(var=variable, value=value, body=body)

    def with_children(self, children: Sequence[Any]) -> Let:
        return Let(children[1], children[0], children[2], self.span)


class _Plain(Expr):
    """A node that is built from its children, in order, and a span."""

    __slots__ = ()

    def with_children(self: Any, children: Sequence[Expr]) -> Expr:
        return type(self)(*children, self.span)


class If(_Plain):
    __slots__ = ("cond", "false_branch", "true_branch")
    __match_args__ = ("cond", "true_branch", "false_branch")
    cond: Expr
    true_branch: Expr
    false_branch: Expr

    def __init__(self, cond: Expr, true_branch: Expr, false_branch: Expr, span: Span | None = None) -> None:
        self._initialize((cond, true_branch, false_branch), span)
        self._set_fields(cond=cond, true_branch=true_branch, false_branch=false_branch)


class Match(Expr):
    """Its children are the data, then for each clause the variables of its pattern and its result."""

    __slots__ = ("clauses", "complete", "data")
    __match_args__ = ("data", "clauses")
    data: Expr
    clauses: tuple[Clause, ...]
    complete: bool

    def __init__(self, data: Expr, clauses: Iterable[Clause], complete: bool = True, span: Span | None = None) -> None:
        clauses = tuple(clauses)
        self._initialize((data, *(part for clause in clauses for part in (*clause.lhs.variables(), clause.rhs))), span)
        self._set_fields(data=data, clauses=clauses, complete=complete)

    def with_children(self, children: Sequence[Any]) -> Match:
        parts = iter(children[1:])
        return Match(children[0], [clause.with_parts(parts) for clause in self.clauses], self.complete, self.span)


class RefCreate(_Plain):
    __slots__ = __match_args__ = ("value",)
    value: Expr

    def __init__(self, value: Expr, span: Span | None = None) -> None:
        self._initialize((value,), span)
        _set(self, "value", value)


class RefRead(_Plain):
    __slots__ = __match_args__ = ("ref",)
    ref: Expr

    def __init__(self, ref: Expr, span: Span | None = None) -> None:
        self._initialize((ref,), span)
        _set(self, "ref", ref)


class RefWrite(_Plain):
    __slots__ = __match_args__ = ("ref", "value")
    ref: Expr
    value: Expr

    def __init__(self, ref: Expr, value: Expr, span: Span | None = None) -> None:
        self._initialize((ref, value), span)
        self._set_fields(ref=ref, value=value)


def _variable(binder: Var) -> Var:
    if not isinstance(binder, Var):
        raise RelayError(f"only a variable can be bound, not a {type(binder).__name__}")
    return binder


def with_sigil(node: Var | GlobalVar | Constructor) -> str:
    """Its name as a message shows it: `%x`, `@main` or `Cons`."""
    return {Var: "%", GlobalVar: "@"}.get(type(node), "") + node.name_hint
