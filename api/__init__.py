"""Relay: read, print, check, transform and run it. Each name is loaded when it is first used."""

import typing
from importlib import import_module
from operator import attrgetter

from relay.ir import hooks as _hooks

__version__ = "0.3.0"

_EXPORTS = {
    "relay.runtime.executor": "create_executor",
    "relay.base": "astext pretty_print",
    "relay.build_module": "build build_config optimize",
    "relay.container": "Array Map String convert make_node",
    "relay.target": "Target",
    "relay.fronts.immediates": "DataType FloatImm IntImm",
    "relay.type_functor": "TypeFunctor TypeMutator TypeVisitor",
    "relay.fronts.graph_module": "GraphModule",
    "relay.fronts.virtual_machine": "VirtualMachine",
    "relay.runtime.targets": "cpu device",
    "relay.expr": "TupleWrapper bind const var",
    "relay.expr_functor": "ExprFunctor ExprMutator ExprVisitor",
    "relay.frontend.onnx_export": "to_onnx",
    "relay.runtime.formats": "load",
    "relay.op": "annotation contrib image nn random vision",
    "relay.prelude": "Prelude",
    "relay.registration": "register_op",
    "relay.scope_builder": "ScopeBuilder",
    "relay.ty": "TypeKind",
    "relay.runtime.tensor_files": "load_param_dict load_tensors save_param_dict",
    "relay.grammar.parser": "fromtext load_json parse parse_expr",
    "relay.interp.compilers": "CFunction register_c_generator register_compiler unregister_compiler",
    "relay.interp.values": "DataValue",
    "relay.ir.analysis.assertions": "assert_structural_equal",
    "relay.ir.declaration": "Tensors",
    "relay.ir.dims": "Any SizeVar",
    "relay.ir.equality": "structural_equal structural_hash",
    "relay.ir.errors": "RelayError RelayInternalError RelayRuntimeError RelaySyntaxError RelayTypeError",
    "relay.ir.gradient.custom": "register_gradient",
    "relay.ir.limits": "limits",
    "relay.ir.module": "IRModule TypeData",
    "relay.ir.nodes": "Call Constant Constructor Expr Function GlobalVar If Let Match RefCreate RefRead RefWrite Tuple "
    "TupleGetItem Var",
    "relay.ir.op": "Op register_op_attr",
    "relay.ir.patterns": "Clause Pattern PatternConstructor PatternTuple PatternVar PatternWildcard",
    "relay.ir.source": "SourceName Span",
    "relay.ir.text.json_writer": "save_json",
    "relay.ir.types": "FuncType GlobalTypeVar IncompleteType RefType TensorType TupleType Type TypeCall TypeVar "
    "scalar_type",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
_SUBMODULES = (
    "adt",
    "analysis",
    "backend",
    "base",
    "build_module",
    "container",
    "dataflow_pattern",
    "expr",
    "expr_functor",
    "frontend",
    "function",
    "graph_executor",
    "instrument",
    "ir",
    "loops",
    "micro",
    "nd",
    "op",
    "param_dict",
    "parser",
    "prelude",
    "qnn",
    "runtime",
    "scope_builder",
    "target",
    "testing",
    "tir",
    "transform",
    "ty",
    "type_functor",
    "vm",
)


# What the lower layers need from the higher ones.
_hooks.build_binary.fill("relay.ir.build", "binary")
_hooks.build_call.fill("relay.ir.build", "call")
_hooks.match_pattern.fill("relay.ir.dataflow.matcher", "match")
_hooks.explain_mismatch.fill("relay.ir.dataflow.explanation", "why_not")
_hooks.partition_matches.fill("relay.ir.dataflow.partitioning", "partition")
_hooks.import_from_std.fill("relay.grammar.library.standard_library", "import_from_std")
_hooks.expand_vjp.fill("relay.ir.gradient.backward", "expand_vjp")
_hooks.load_json.fill("relay.grammar.parser", "load_json")
_hooks.parse.fill("relay.grammar.parser", "parse")
_hooks.parse_program.fill("relay.grammar.parser", "parse_program")
_hooks.constant_folder.fill("relay.interp.folding", "ConstantFolder")
_hooks.evaluate_constant.fill("relay.interp.operation", "evaluate_constant")
_hooks.load_module.fill("relay.fronts.executable", "load_module")
_hooks.create_executor.fill("relay.runtime.executor", "create_executor")
_hooks.find_builder.fill("relay", "_find_builder")
_hooks.missing_name.fill("relay.left_out", "missing_name")


def _find_builder(path: str) -> typing.Any:
    return attrgetter(path)(import_module(__name__))


def __getattr__(name: str) -> typing.Any:
    if name in _SUBMODULES:
        return import_module(f"relay.{name}")
    if name == "__all__":
        return __dir__()
    if name not in _HOMES and (name.startswith("_") or name not in import_module("relay.op").__all__):
        raise _hooks.missing_name(__name__, name)
    value = globals()[name] = getattr(import_module(_HOMES.get(name, "relay.op")), name)
    return value


def __dir__() -> list[str]:
    return sorted({*_HOMES, *_SUBMODULES, *import_module("relay.op").__all__})
