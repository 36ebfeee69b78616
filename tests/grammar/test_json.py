"""Whole programs as TVM's JSON."""

import json
import math
import random
from contextlib import suppress

import numpy as np
import pytest
from support import check

import relay
from relay.grammar.parser import load_json
from relay.ir.text.json_writer import save_json

PROGRAMS = [
    "def @main(%x: Tensor[(1, 3, n, ?), float32], %w) { nn.conv2d(%x, %w, channels=4, kernel_size=[3, 3]) }",
    "type T[A] { Leaf, Node(A, T[A]) } match? ((Node(1, Leaf), 2)) { (Node(%a, _), _) => %a }",
    "let %r = ref(1); ref_write(%r, 2); if (ref_read(%r) > 1) { @length(Cons((), Nil)) } else { 0 }",
    'fn (%x: float32, Primitive=1, Composite="größe\\n") { clip(%x * 0.1234567f, a_min=-inff, a_max=1e-30f64) }',
    '(split([1u8, 2u8], indices_or_sections=[1]).0, argmax([1f], dtype="int64"), arange(0, 3, 1, dtype="int32"))',
    "fn (%x: Tensor[(1, 2, 2), float32]) { nn.adaptive_avg_pool1d(%x, output_size=None) }",
    'dyn.strided_slice([1, 2], [0], [1], [1], slice_mode="size")',
    '(acme.op(1, lanes=[4], mode="5") /* ty=int8 */, "add"(1) /* ty=int8 */)',
    "on_device(1, virtual_device=VirtualDevice(device_type=2, target=Target(kind='cuda', attrs={'threads': 4})))",
    "%0 = 1;" + "%0 = %0 + %0;" * 3000 + "%0",
]


@pytest.mark.parametrize("text", PROGRAMS, ids=lambda text: text[:30])
def test_a_saved_module_reads_back_equal(text):
    for module in relay.parse(text), check(text):
        again = relay.parse(save_json(module))
        assert relay.structural_equal(again, module)
        assert relay.structural_equal(relay.transform.InferType()(again), check(text))


def test_layer_names_and_large_tensors_are_kept():
    weight = np.arange(500_001, dtype="float32")
    layer = relay.Span(relay.SourceName("块/conv*1"), 0, 0, 0, 0)
    call = load_json(save_json(relay.Call(relay.Op.get("exp"), [relay.const(weight)], span=layer)))
    assert call.span.source_name.name == "块/conv*1"
    np.testing.assert_array_equal(call.args[0].data.numpy(), weight)


def test_fields_are_stored_as_tvm_stores_them():
    """As `tvm.ir.save_json` of 0.19 wrote this call: one string in place, and one as a node with its length."""
    nodes = json.loads(save_json(relay.parse_expr('nn.max_pool1d(1f, pool_size=[2], out_layout="é")')))["nodes"]
    (attrs,) = (node["attrs"] for node in nodes if node["type_key"] == "relay.attrs.MaxPool1DAttrs")
    assert (attrs["layout"], attrs["ceil_mode"]) == ("NCW", "0")
    assert nodes[int(attrs["out_layout"])] == {"type_key": "runtime.String", "repr_b64": "AgAAAAAAAADDqQ=="}
    assert [nodes[size]["attrs"]["value"] for size in nodes[int(attrs["pool_size"])]["data"]] == ["2"]


def test_argmax_has_the_dtype_of_a_wide_dimension_as_in_tvm():
    document = json.loads(save_json(relay.parse("fn (%x: Tensor[(2), float32]) { argmax(-%x) }")))
    for node in document["nodes"]:
        if node["type_key"] == "relay.attrs.ArgReduceAttrs":
            del node["attrs"]["dtype"]
        elif node["type_key"] == "IntImm":
            node["attrs"]["dtype"] = "int64"
    assert check(json.dumps(document))["main"].ret_type.dtype == "int64"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-meta[relay.Constant][0] /* ty=int8 */", "metadata section is left out"),
        ("sum(1, meta[relay.attrs.ReduceAttrs][0])", "metadata section is left out"),
        ("sum(1, axsi=[0])", "there is no attribute axsi"),
    ],
)
def test_what_json_cannot_hold_is_refused(text, message):
    with pytest.raises(relay.RelayError, match=message):
        save_json(relay.parse(text))


def misdirected(document):
    """The document with one index changed, for each field of each kind of node, and each kind that it could name."""
    nodes, slots = document["nodes"], {}
    kinds = {node["type_key"]: index for index, node in enumerate(nodes)}
    for node in nodes:
        for name, field in node.get("attrs", {}).items():
            slots[node["type_key"], name] = node["attrs"], name
            if field.isdecimal() and int(field) < len(nodes) and nodes[int(field)].get("data"):
                slots[node["type_key"], name, "element"] = nodes[int(field)]["data"], -1
    for holder, key in slots.values():
        right = holder[key]
        for index in kinds.values():
            holder[key] = type(right)(index)
            yield json.dumps(document)
        holder[key] = right


def malformed(document):
    """The document with one part left out or of another form, for each part of each kind of node."""
    places = [(document, key) for key in document] + [(document["b64ndarrays"], 0)] * bool(document["b64ndarrays"])
    for index in {node["type_key"]: index for index, node in enumerate(document["nodes"])}.values():
        node = document["nodes"][index]
        places += [(document["nodes"], index), *((node, key) for key in node)]
        places += [(node["attrs"], key) for key in node.get("attrs", ())]
        places += [(node[key], 0) for key in ("data", "keys") if node.get(key)]
    for holder, key in places:
        right = holder[key]
        for holder[key] in None, 1.5, math.inf, -1, "", "x", "²", "-1", "9" * 5000, [], [[]], {}, {"x": 1}:
            yield json.dumps(document)
        if isinstance(holder, dict):
            del holder[key]
            yield json.dumps(document)
        holder[key] = right


@pytest.mark.parametrize("damage", [misdirected, malformed])
@pytest.mark.parametrize(
    "text",
    [PROGRAMS[1], *PROGRAMS[7:9], "let %r = ref(1); if (True) { ref_read(%r) } else { 0 }"],
    ids=lambda text: text[:30],
)
@pytest.mark.parametrize("share", [0.1, pytest.param(1, marks=pytest.mark.slow)])
def test_a_damaged_document_gives_a_program_or_says_what_is_wrong(text, damage, share):
    choices, refused = random.Random(0), 0
    for damaged in (each for each in damage(json.loads(save_json(check(text)))) if choices.random() < share):
        try:
            module = relay.parse(damaged)
        except relay.RelayError as error:
            assert "internal error" not in error.message
            refused += 1
            continue
        for use in str, save_json, relay.structural_hash, relay.transform.InferType():
            with suppress(relay.RelayError):
                use(module)
    assert refused > 10


@pytest.mark.parametrize(
    ("owner", "field", "kind", "message"),
    [
        ("relay.Function", "ret_type", "IntImm", "ret_type must be a type"),
        ("relay.Var", "type_annotation", "Op", "type_annotation must be a type"),
        ("relay.Call", "args", "IntImm", "args must be a list of expressions"),
        ("relay.Call", "span", "IntImm", "span must be a span"),
    ],
)
def test_a_node_of_the_wrong_kind_is_named(owner, field, kind, message):
    document = json.loads(save_json(check("fn (%x: Tensor[(2), float32]) { -%x }")))
    kinds = [node["type_key"] for node in document["nodes"]]
    document["nodes"][kinds.index(owner)]["attrs"][field] = str(kinds.index(kind))
    with pytest.raises(relay.RelayError, match=f"at node {kinds.index(owner)}: its field {message}"):
        relay.parse(json.dumps(document))
