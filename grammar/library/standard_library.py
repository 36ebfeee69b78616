"""Definitions that a module gets only by asking: the files of `import_from_std`, and static tensor arrays."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from relay.grammar.library import prelude
from relay.grammar.parser import parse
from relay.ir.dims import ANY, Dim
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule, TypeData
from relay.ir.nodes import Constructor
from relay.ir.types import GlobalTypeVar, TensorType


def _text(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


_FILES: dict[str, Callable[[], IRModule]] = {
    "core.rly": lambda: parse("extern type Storage", "core.relay"),
    "nat.rly": lambda: parse(_text("nat.relay"), "nat.relay"),
    "prelude.rly": prelude.load_library,
}


def import_from_std(module: IRModule, name: str) -> None:
    if name not in _FILES:
        raise RelayError(f"the standard library has no file {name}; it has {', '.join(_FILES)}")
    _add_missing(module, _FILES[name]())


def static_name(canonical: str, ty: TensorType) -> str:
    """The name of the version of a static tensor array's definition for tensors of `ty`."""
    return f"static_tensor_{_suffix(ty)}_t" if canonical == "tensor_t" else f"{canonical}_{_suffix(ty)}"


def _suffix(ty: TensorType) -> str:
    return f"{ty.dtype}_{'_'.join(str(dim) if isinstance(dim, int) else 'any' for dim in ty.shape) or 'scalar'}"


def add_static_tensor_arrays(module: IRModule, shape: Iterable[Dim], dtype: str) -> None:
    ty = TensorType([dim if isinstance(dim, int) else ANY for dim in TensorType(shape).shape], dtype)
    text, shapes = _text("static_tensor_array.relay"), {"SELF": ty.shape, "STACK": (ANY, *ty.shape)}
    if ty.shape:
        shapes |= {"ROW": ty.shape[1:], "ROWS": (ANY, *ty.shape[1:])}
    else:
        text = text.partition("// Not for scalars")[0]
    types = {word: ty.with_shape(each) for word, each in shapes.items()}
    words = {word: _suffix(each) for word, each in types.items()} | {"TENSOR": str(ty)}
    text = re.sub("[A-Z]{3,}", lambda found: words.get(found[0], found[0]), text)
    holders = IRModule(type_definitions={data.header: data for data in map(_holder, types.values())})
    _add_missing(module, parse(text, "static_tensor_array.relay", holders))


def _holder(ty: TensorType) -> TypeData:
    """The data type that holds a tensor of `ty`, or nothing."""
    header = GlobalTypeVar(static_name("tensor_t", ty))
    forms = {"tensor_nil": [], "tensor_constructor": [ty]}
    return TypeData(header, [], [Constructor(static_name(name, ty), fields, header) for name, fields in forms.items()])


def _add_missing(module: IRModule, library: IRModule) -> None:
    typed = infer_module(library)
    module.update({var: function for var, function in typed.functions.items() if var not in module})
    module.update({name: data for name, data in typed.type_definitions.items() if name not in module})
