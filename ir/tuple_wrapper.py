"""What a builder gives for an operator that has several results."""

from collections.abc import Iterator

from relay.ir.nodes import Expr, TupleGetItem


class TupleWrapper:
    """The result of an operator that gives several. Index or unpack it; `astuple()` is the expression itself."""

    def __init__(self, tuple_value: Expr, size: int) -> None:
        self.tuple_value, self.size = tuple_value, size

    def astuple(self) -> Expr:
        return self.tuple_value

    def astext(self) -> str:
        return self.tuple_value.astext()

    def __getitem__(self, index: int) -> TupleGetItem:
        if not -self.size <= index < self.size:
            raise IndexError(f"index {index} is out of range for a tuple of {self.size}")
        return TupleGetItem(self.tuple_value, int(index) % self.size, self.tuple_value.span)

    def __iter__(self) -> Iterator[TupleGetItem]:
        return map(self.__getitem__, range(self.size))

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"TupleWrapper({self.tuple_value!r}, {self.size})"
