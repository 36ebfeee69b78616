"""What can be told of a model from its structure, before anything is converted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeAlias

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from relay.frontend.onnx_import.foreign import is_declared
from relay.frontend.onnx_import.schemas import OLDEST_OPSET, domain_name, find_supported_schema, read_opsets
from relay.ir.errors import RelayError, require
from relay.ir.traversal import reachable

Body: TypeAlias = GraphProto | FunctionProto
FunctionKey: TypeAlias = tuple[str, str, str]
MOST_NODES = 2_000_000


def function_key(called: NodeProto | FunctionProto) -> FunctionKey:
    return domain_name(called.domain), called.op_type if isinstance(called, NodeProto) else called.name, called.overload


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def walk_nodes(body: Body) -> Iterator[NodeProto]:
    for node in body.node:
        yield node
        for graph in subgraphs(node):
            yield from walk_nodes(graph)


def list_names_read(node: NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs read from outside."""
    return [*filter(None, node.input), *(name for graph in subgraphs(node) for name in list_free_names(graph))]


def find_initializers(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    sparse = {each.values.name: each for each in graph.sparse_initializer}
    return {each.name: each for each in graph.initializer} | sparse


def list_free_names(graph: GraphProto) -> list[str]:
    own = {*(each.name for each in graph.input), *find_initializers(graph)}
    own.update(name for node in graph.node for name in node.output)
    read = [*(name for node in graph.node for name in list_names_read(node)), *(each.name for each in graph.output)]
    return [name for name in dict.fromkeys(read) if name not in own]


def find_stated_types(body: Body) -> dict:
    """The types that a body, and those within it, state for their values."""
    inner = [graph for node in walk_nodes(body) for graph in subgraphs(node)]
    infos = [
        info
        for each in (body, *inner)
        for info in (*each.value_info, *(each.output if isinstance(each, GraphProto) else ()))
    ]
    return {info.name: info.type for info in infos if info.type.tensor_type.HasField("shape")}


def check_support(model: ModelProto, opset: int, functions: Mapping[FunctionKey, FunctionProto]) -> dict[Any, int]:
    """Refuses endless functions, and lists all operators that cannot be converted. Gives each function's full size."""
    bodies: dict[FunctionKey | None, Body] = dict([(None, model.graph), *functions.items()])
    nodes = {key: list(walk_nodes(body)) for key, body in bodies.items()}
    _check_names(each.name for each in model.graph.input)
    for node in chain(*nodes.values()):
        _check_names([node.name, node.op_type, node.domain, *node.input, *node.output])
        _check_names(each.name for each in node.attribute)
    calls = {key: [called for called in map(function_key, each) if called in functions] for key, each in nodes.items()}
    sizes: dict[FunctionKey | None, int] = {}
    missing: Counter[str] = Counter()
    for key in reachable([None], calls.__getitem__):
        for called in calls[key]:
            require(called in sizes, f"the function {called[1]!r} calls itself")
        sizes[key] = len(nodes[key]) + sum(sizes[called] for called in calls[key])
        require(sizes[key] <= MOST_NODES, f"with its functions expanded, the model has over {MOST_NODES:,} nodes")
        version = opset if key is None else read_opsets(functions[key].opset_import).get("", opset)
        operators = [node for node in nodes[key] if function_key(node) not in functions]
        missing.update(_unsupported(operators, bodies[key], version))
    if missing:
        listed = ", ".join(f"{name} ({count})" for name, count in missing.most_common())
        if opset < OLDEST_OPSET:
            listed += f". Opset {opset} is older than {OLDEST_OPSET}, and onnx.version_converter can upgrade the model"
        if any("." in name for name in missing):
            listed += ". An operator of another domain needs stated result types, or relay.register_op"
        raise RelayError(f"unsupported operators: {listed}")
    return sizes


def _check_names(names: Iterable[str | bytes]) -> None:
    for name in names:
        if isinstance(name, bytes):  # As protobuf gives a string that it cannot decode.
            raise RelayError(f"the model is damaged: the name {name[:80]!r} is not UTF-8")


def _unsupported(nodes: Iterable[NodeProto], body: Body, opset: int) -> Iterator[str]:
    stated = None
    for node in nodes:
        name = f"{domain_name(node.domain)}.{node.op_type}".removeprefix(".")
        is_supported = find_supported_schema(node.domain, node.op_type, opset) is not None
        if domain_name(node.domain) and not is_supported:
            stated = find_stated_types(body) if stated is None else stated
            is_supported = is_declared(node) or all(each in stated for each in node.output if each)
        if not is_supported:
            yield name if name.isprintable() else repr(name)
