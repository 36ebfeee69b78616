"""The intermediate representation: nodes, types, operators and everything that works on them alone.

What TVM has in `tvm.ir`, such as `structural_equal`, can be had from here too, and is loaded when it is first used.
"""

from importlib import import_module
from typing import Any

from relay.ir import hooks

_EXPORTS = {
    "analysis.assertions": "assert_structural_equal",
    "attrs": "Attrs",
    "equality": "structural_equal structural_hash",
    "module": "IRModule TypeData",
    "nodes": "Constructor GlobalVar",
    "op": "Op register_op_attr",
    "source": "SourceName Span",
    "text.json_writer": "save_json",
    "types": "FuncType GlobalTypeVar IncompleteType TensorType TupleType Type TypeCall TypeVar",
}


def __getattr__(name: str) -> Any:
    if name == "load_json":
        return hooks.load_json.target
    for module, names in _EXPORTS.items():
        if name in names.split():
            return getattr(import_module(f"relay.ir.{module}"), name)
    raise AttributeError(f"module 'relay.ir' has no attribute {name!r}")
