"""What a model says of itself and types cannot: the names of its dimensions, and its metadata.

They are attributes of @main, as lists, since TVM's parser has no tables. `dim_names=[["x", "batch", ""]]` names the
axes of parameters, and `result_names=[["y", "batch", ""]]` each tensor of the result and its axes. `metadata` has pairs
for the fields of a model's file, such as `producer_name`, and `metadata_props` those that its author added.
"""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from relay.ir.errors import require
from relay.ir.nodes import Function
from relay.ir.types import FuncType, TensorType, tensors_in

DimNames = Sequence[str]
"""A name for each axis of a tensor, or "" where it has none."""


class Metadata(NamedTuple):
    dim_names: Mapping[str, DimNames]
    """By the name of the parameter."""
    result_dim_names: Sequence[DimNames]
    fields: Mapping[str, str | int]
    props: Mapping[str, str]
    result_names: Sequence[str] = ()


def mark_metadata(function: Function, metadata: Metadata) -> Function:
    entries = {
        "dim_names": [(name, *axes) for name, axes in metadata.dim_names.items() if any(axes)],
        "result_names": [(name, *axes) for name, axes in zip(metadata.result_names, metadata.result_dim_names)],
        "metadata": [*metadata.fields.items()],
        "metadata_props": [*metadata.props.items()],
    }
    return function.with_attr({key: rows for key, rows in entries.items() if rows})


def find_metadata(function: Function) -> Metadata:
    """Attributes outlive rewrites, so names that no longer fit the parameters, or the checked result, are left out.

    An axis keeps its name when its size is fixed.
    """

    def read_rows(key: str, kind: Any = str) -> list[Any]:
        rows = function.attrs.get(key)
        tuples = [row for row in rows if isinstance(row, tuple)] if isinstance(rows, tuple) else []
        return [row for row in tuples if all(isinstance(item, kind) for item in row)]

    ranks = {
        each.name_hint: each.known_type.rank for each in function.params if isinstance(each.known_type, TensorType)
    }
    inputs = {row[0]: row[1:] for row in read_rows("dim_names") if row and ranks.get(row[0]) == len(row) - 1}
    results = tensors_in(function.known_type.ret_type) if isinstance(function.known_type, FuncType) else []
    outputs = [row for row in read_rows("result_names") if row]
    outputs = outputs if len(outputs) == len(results) else []
    axes = [("",) * each.rank for each in results]
    axes[: len(outputs)] = [row[1:] if len(row[1:]) == len(blank) else blank for row, blank in zip(outputs, axes)]
    pairs = read_rows("metadata", str | int), read_rows("metadata_props")
    fields, props = (dict(row for row in rows if len(row) == 2) for rows in pairs)
    return Metadata(inputs, axes, fields, props, [row[0] for row in outputs])


def name_sizes(shape: Sequence[object], names: DimNames) -> list[int | str]:
    """Each size that is known, and the names of the others."""
    return [size if isinstance(size, int) else name for size, name in zip(shape, names or [""] * len(shape))]


def expand_named_sizes(given: Mapping[str, Any], inputs: Mapping[str, tuple[Sequence[object], DimNames]]) -> dict:
    """`given`, with the shapes of the inputs that have a dimension in place of an entry that names that dimension.

    `inputs` has each one's stated shape and names. An input's name wins over a dimension's, and its shape over a size.
    """
    dimensions, sizes = {name for _, names in inputs.values() for name in names if name} - inputs.keys(), {}
    for name in filter(dimensions.__contains__, given):
        size = given[name][0] if isinstance(given[name], Sequence) and len(given[name]) == 1 else given[name]
        require(isinstance(size, Integral) and int(size) >= 0, f"the dimension {name!r} takes one size, not {size!r}")
        sizes[name] = int(size)
    shapes = {name: shape for name, shape in given.items() if name not in sizes}
    for name, (stated, names) in inputs.items():
        shape = shapes.get(name, [size if isinstance(size, int) else None for size in stated])
        if sizes.keys() & names and hasattr(shape, "__len__") and len(shape) == len(names):
            shapes[name] = [sizes.get(axis) if size is None else size for size, axis in zip(shape, names)]
    return shapes
