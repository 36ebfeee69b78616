"""TVM's boxed numbers and dtypes. In a type or an attribute, they become Python's numbers and strings."""

from typing import Any, Self

from relay.ir import dtypes
from relay.ir.errors import require


class DataType(str):
    """The name of a dtype, which also has `bits` and `lanes`."""

    __slots__ = ()

    def __new__(cls, type_str: object) -> Self:
        return super().__new__(cls, dtypes.canonical(type_str))

    @property
    def bits(self) -> int:
        return 1 if self.startswith("bool") else dtypes.bits(self)

    @property
    def lanes(self) -> int:
        return int(self.rpartition("]")[2].partition("x")[2] or 1)

    def itemsize(self) -> int:
        return dtypes.itemsize(self) * self.lanes


class _StandsForItsBase(type):
    def __instancecheck__(cls, value: object) -> bool:
        # A dimension is an `int` here, and toolchains tell it from `?` by asking whether it is an `IntImm`.
        return isinstance(value, cls.__bases__[0])


class IntImm(int, metaclass=_StandsForItsBase):
    """An integer that also has `value` and `dtype`."""

    dtype: str

    def __new__(cls, dtype: str, value: int, span: object = None) -> Self:
        self = super().__new__(cls, value)
        self.dtype = dtypes.canonical(dtype)
        require(not dtypes.is_float(self.dtype) and self == value, f"an IntImm cannot be {value} of {dtype}")
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.dtype, self.value

    @property
    def value(self) -> int:
        return int(self)

    def tolist(self) -> int:
        """The plain number, under the name by which attributes ask it of NumPy's scalars."""
        return self.value


class FloatImm(float, metaclass=_StandsForItsBase):
    """A float that also has `value` and `dtype`."""

    dtype: str

    def __new__(cls, dtype: str, value: float, span: object = None) -> Self:
        self = super().__new__(cls, value)
        self.dtype = dtypes.canonical(dtype)
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.dtype, self.value

    @property
    def value(self) -> float:
        return float(self)

    def tolist(self) -> float:
        return self.value


def const(value: float, dtype: str | None = None, span: object = None) -> IntImm | FloatImm:
    dtype = dtype or ("float32" if isinstance(value, float) else "bool" if isinstance(value, bool) else "int32")
    return FloatImm(dtype, value) if dtypes.is_float(dtypes.canonical(dtype)) else IntImm(dtype, int(value))
