import copy
import pickle

import pytest
from pass_checks import EVERY_PASS
from support import check

import relay
from relay import transform
from relay.cli.golden.listing import format_listing
from relay.ir import SourceName, Span
from relay.ir.op import op_name
from relay.ir.source import Label
from relay.ir.traversal import post_order

# Comments stand where TVM prints them.
EVERY_PLACE = """
def @main(%x {virtual_device=VirtualDevice(device_type=1)}: Tensor[(2), float32] /* span=in:0:0 */) {
  %0 = multiply(%x, 2f /* ty=float32 span=two:0:0 */) /* ty=Tensor[(2), float32] span=aten::mul_0:0:0 */;
  %1 = (%0, [1f, 2f] /* span=weight:0:0 */, () /* span=unit:0:0 */) /* span=a/b;c d:0:0 */;
  let %y /* span=y:0:0 */ = %1.0 /* span=first:0:0 */;
  %2 = fn (%z /* span=z:0:0 */) {
    if (True) { negative(%z) } else { match (%z) { _ => %z } /* span=match:0:0 */ } /* span=if:0:0 */
  } /* span=function:0:0 */;
  %2(%y) /* span=last:0:0 */
}
"""
NETWORK = """
def @main(%x: Tensor[(2, 4), float32], %g: Tensor[(4), float32], %w: Tensor[(3, 4), float32]) {
  %0 = nn.layer_norm(%x, %g, %g) /* span=norm:0:0 */;
  %1 = nn.dense(%0, %w) /* span=dense:0:0 */;
  %2 = shape_of(%1) /* span=shape:0:0 */;
  %3 = dyn.reshape(%1, %2) /* span=reshape:0:0 */;
  nn.softmax(%3) /* span=softmax:0:0 */
}
"""


def layers(module):
    return [
        (type(node).__name__, node.span.layer) for node in post_order(module["main"]) if node.span and node.span.layer
    ]


def calls(module):
    return [(op_name(node), node.span and node.span.layer) for node in post_order(module["main"]) if op_name(node)]


def layer_named(name, ty="float32"):
    x = relay.var("x", shape=(), dtype=ty)
    return relay.IRModule.from_expr(
        relay.Call(relay.Op.get("nn.softmax"), [x], span=Label.of_layer("m.onnx", name, "y"))
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda module: module,
        lambda module: relay.parse(module.astext()),
        lambda module: relay.parse(transform.InferType()(module).astext()),
        lambda module: pickle.loads(pickle.dumps(module)),
        copy.deepcopy,
    ],
)
def test_each_kind_of_node_keeps_its_layer(change):
    assert sorted(set(layers(change(relay.parse(EVERY_PLACE)))) - {("Let", "y")}) == [
        *[("Call", "aten::mul_0"), ("Call", "last"), ("Constant", "two"), ("Constant", "weight")],
        *[("Function", "function"), ("If", "if"), ("Match", "match"), ("Tuple", "a/b;c d"), ("Tuple", "unit")],
        *[("TupleGetItem", "first"), ("Var", "in"), ("Var", "y"), ("Var", "z")],
    ]


@pytest.mark.parametrize(
    "name",
    ["x */ + 1f /*", "a\nb\r", '"quoted"', '"', "", " x:1:2 ", "模型", "span=a", "\ud800\x1b", "#[metadata]", "a\\"],
    ids=ascii,
)
def test_any_name_stays_text(name):
    module = layer_named(name)
    text = module.astext()
    again = pickle.loads(pickle.dumps(relay.parse(text.encode())))
    assert again["main"].body.span.source_name.name == name and again.astext() == text
    assert relay.structural_equal(again, module) and len(text.splitlines()) == 4


def test_layers_count_neither_in_equality_nor_in_a_golden_listing():
    plain, named = relay.parse("exp(1f)"), relay.parse("exp(1f /* span=one:0:0 */) /* span=exp:0:0 */")
    assert relay.structural_equal(plain, named) and relay.structural_hash(plain) == relay.structural_hash(named)
    assert format_listing(named) == "def @main() {\n  exp(1f)\n}"


def test_an_expansion_has_the_layer_of_its_call():
    found = calls(transform.SimplifyInference()(relay.parse(NETWORK)))
    assert len(found) > 8 and {layer for _, layer in found[:-4]} == {"norm"}


def test_casts_belong_to_the_layer_that_needs_them():
    found = calls(transform.ToMixedPrecision()(relay.parse(NETWORK)))
    assert [layer for name, layer in found if name == "cast"] == ["dense", "dense", "softmax"]


@pytest.mark.parametrize("name", EVERY_PASS)
def test_every_call_has_its_layer_after_a_pass(name):
    result = relay.parse(EVERY_PASS[name](relay.parse(NETWORK)).astext())
    found = [node for function in result.functions.values() for node in post_order(function) if op_name(node)]
    assert all(node.span.layer for node in found) and {"dense", "softmax"} <= {node.span.layer for node in found}
    if name not in ("SimplifyInference", "ToMixedPrecision", "partitioning"):  # These add other operators.
        assert all(node.span.layer in op_name(node) for node in found)


def test_a_folded_constant_has_the_layer_of_its_call():
    assert ("Constant", "shape") in layers(transform.FoldConstant()(relay.parse(NETWORK)))


def test_an_error_names_the_file_and_the_layer():
    module = layer_named("block/softmax")
    assert module["main"].body.span.binding_name == "y"
    with pytest.raises(relay.RelayTypeError, match=r"^m\.onnx: layer block/softmax: nn\.softmax: [^\n]*$"):
        transform.InferType()(module)
    with pytest.raises(relay.RelayTypeError, match=r"^test\.relay:3:3: nn\.softmax: .* \(in layer block/softmax\)\n"):
        check(module.astext())


def test_a_place_in_a_text_that_tvm_parsed_is_kept_but_is_no_layer():
    span = relay.parse(relay.parse("exp(1f) /* ty=float32 span=from_string:3:21 */").astext())["main"].body.span
    assert (span.source_name.name, span.label.line, span.label.column, span.layer) == ("from_string", 3, 21, None)


def test_a_span_has_tvms_fields():
    made = Span(SourceName("conv1"), 1, 2, 3, 4)
    assert (made.source_name.name, made.line, made.end_line, made.column, made.end_column) == ("conv1", 1, 2, 3, 4)
    read = relay.parse_expr("\n exp(\n1f)", "f.relay").span
    assert (read.source_name.name, read.line, read.end_line, read.column, read.end_column) == ("f.relay", 2, 3, 2, 4)
    assert isinstance(read, Span) and pickle.loads(pickle.dumps(made)) == made
