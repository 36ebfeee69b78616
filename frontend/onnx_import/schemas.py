"""What ONNX says of its operators: their inputs, attributes and definitions."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, TensorProto, TypeProto, defs, helper

from relay.frontend.onnx_import.table import CONVERTERS, RUNTIME_OPERATORS, RuntimeOperator, parameters, strip_none
from relay.frontend.onnx_import.values import Item, ShapedExpr, expect
from relay.frontend.onnx_types import ELEMENT_TYPES, to_element_type
from relay.ir.attrs import Floats, Ints
from relay.ir.errors import RelayError, RelayTypeError, format_count, require, suggest_name

OLDEST_OPSET, _BASE_OPSET = 7, 17
_ATTRIBUTE_TYPES: dict[object, int] = {
    int: AttributeProto.INT,
    float: AttributeProto.FLOAT,
    str: AttributeProto.STRING,
    Ints: AttributeProto.INTS,
    Floats: AttributeProto.FLOATS,
}
_DTYPES = {f"tensor({TensorProto.DataType.Name(number).lower()})": dtype for dtype, number in ELEMENT_TYPES.items()}


def domain_name(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_name(each.domain): each.version for each in imports}


class FormalInput(NamedTuple):
    name: str
    dtypes: frozenset[str]
    group: str | None
    """Inputs of one group have one dtype."""
    is_setting: bool
    """Whether it says how to compute, as an axis or a scale does, and so is no weight."""


class Schema:
    """An operator of the standard domain, in one opset."""

    def __init__(self, schema: Any, opset: int) -> None:
        self.schema, self.opset, self.converter = schema, opset, CONVERTERS.get(schema.name)
        self.inputs = [
            FormalInput(
                each.name,
                frozenset(_DTYPES[name] for name in each.types if name in _DTYPES),
                each.type_str if each.is_homogeneous else None,
                each.differentiation_category == defs.OpSchema.DifferentiationCategory.NonDifferentiable,
            )
            for each in schema.inputs
        ]
        self.input_counts = range(schema.min_input, schema.max_input + 1)
        self.attribute_types = {name: each.type.value for name, each in schema.attributes.items()}
        self.required = [name for name, each in schema.attributes.items() if each.required]
        self.defaults = {
            name: each.default_value for name, each in schema.attributes.items() if each.default_value.name
        }
        self.has_definition = schema.has_function or schema.has_context_dependent_function

    def input(self, position: int) -> FormalInput:
        return self.inputs[min(position, len(self.inputs) - 1)]

    def check(self, inputs: Sequence[Item], attributes: dict[str, AttributeProto]) -> None:
        if len(inputs) not in self.input_counts:
            raise RelayTypeError(f"it cannot take {format_count(len(inputs), 'input')} in opset {self.opset}")
        for name, attribute in attributes.items():
            if name not in self.attribute_types:
                hint = suggest_name(name, self.attribute_types)
                raise RelayError(f"it has no attribute {name!r} in opset {self.opset}{hint}")
            if attribute.type != self.attribute_types[name]:
                raise RelayError(f"{name} must be {AttributeProto.AttributeType.Name(self.attribute_types[name])}")
        for name in self.required:
            expect(name in attributes, f"the attribute {name} must be given")

    def check_dtypes(self, inputs: Sequence[Item]) -> None:
        groups: dict[str | None, str] = {}
        for position, item in enumerate(inputs):
            name, allowed, group, _ = self.input(position)
            if not (isinstance(item, ShapedExpr) and allowed):
                continue
            if item.dtype not in allowed:
                problem = f"its input {name} cannot be {item.dtype} in opset {self.opset}"
                raise RelayTypeError(f"{problem}; from_onnx lets that pass with check_dtypes=False")
            if group and item.dtype != groups.setdefault(group, item.dtype):
                raise RelayTypeError(f"its input {name} must be {groups[group]}, like one before, not {item.dtype}")

    def definition(self, node: NodeProto, inputs: Sequence[Item]) -> FunctionProto:
        """The function that defines `node`, whose attributes refer to none of a function's."""
        schema = self.schema
        available = schema.context_dependent_function_opset_versions or schema.function_opset_versions
        version = max((each for each in available if each <= self.opset), default=min(available))
        if not schema.has_context_dependent_function:
            return FunctionProto.FromString(schema.get_function_with_opset_version(version))
        types = [_type_proto(item).SerializeToString() for item in inputs]
        try:
            text = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
        except Exception as error:  # Its C++ raises whatever it likes.
            raise RelayError(f"ONNX cannot define it for these inputs: {error}") from None
        expect(text, "ONNX has no definition of it for these inputs and attributes")
        return FunctionProto.FromString(text)


class RuntimeSchema(Schema):
    """One of ONNX Runtime's operators. Its converter checks the inputs."""

    def __init__(self, operator: RuntimeOperator, opset: int) -> None:
        self.opset, self.converter = opset, operator.converter
        self.inputs, self.input_counts = [FormalInput("", frozenset(), None, False)], range(2**31)
        self.attribute_types, self.required, self.defaults = {}, [], {}
        self.neutral = {name: helper.make_attribute(name, value) for name, value in operator.neutral.items()}
        for base in (*operator.bases, operator.converter):
            if isinstance(base, str):
                standard = Schema(defs.get_schema(base, _BASE_OPSET, ""), opset)
                self.attribute_types, self.required = standard.attribute_types, standard.required
                self.defaults = standard.defaults
                continue
            for name, each in parameters(base).items():
                if each.kind is each.KEYWORD_ONLY and name not in ("outputs", "repeats", *self.attribute_types):
                    self.attribute_types[name] = _ATTRIBUTE_TYPES[strip_none(each.annotation)]
                    self.required += [name] * (each.default is each.empty)

    def check(self, inputs: Sequence[Item], attributes: dict[str, AttributeProto]) -> None:
        """Also takes out the attributes that change nothing."""
        for name in sorted(attributes.keys() - self.attribute_types):
            given, neutral = helper.get_attribute_value(attributes.pop(name)), self.neutral.get(name)
            changes_nothing = neutral and given == helper.get_attribute_value(neutral)
            require(changes_nothing, f"its attribute {name!r} is not supported")
        super().check(inputs, attributes)


def _type_proto(item: Item) -> TypeProto:
    if not isinstance(item, ShapedExpr):
        return TypeProto()
    shape = [size if isinstance(size, int) else None for size in item.shape]
    return helper.make_tensor_type_proto(to_element_type(item.dtype), shape)


@cache
def find_schema(name: str, opset: int) -> Schema | None:
    """None if there is no such operator, or only a version that had been replaced by the oldest supported opset."""
    try:
        schema = defs.get_schema(name, max(opset, OLDEST_OPSET), "")
    except (defs.SchemaError, TypeError):
        return None
    return Schema(schema, opset) if schema.since_version <= opset else None


@cache
def find_supported_schema(domain: str, name: str, opset: int) -> Schema | None:
    """The schema of an operator that has a converter or a definition."""
    if not domain_name(domain) and (schema := find_schema(name, opset)):
        return schema if schema.converter or schema.has_definition else None
    operator = RUNTIME_OPERATORS.get(f"{domain}.{name}" if domain_name(domain) else name)
    return operator and RuntimeSchema(operator, opset)
