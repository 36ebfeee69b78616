"""TVM's `relay.testing.temp_op_attr`."""

from collections.abc import Iterator
from contextlib import contextmanager

from relay.ir.op import Op


@contextmanager
def TempOpAttr(op_name: str, attr_key: str, attr_value: object) -> Iterator[None]:
    """Gives an operator an attribute for the length of a `with` block."""
    op = Op.get(op_name)
    before = op.get_attr(attr_key)
    op.reset_attr(attr_key)
    try:
        op.set_attr(attr_key, attr_value)
        yield
    finally:
        op.reset_attr(attr_key)
        if op.get_attr(attr_key) != before:
            op.set_attr(attr_key, before)
