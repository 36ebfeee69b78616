"""`relay.analysis`, on cases worked by hand."""

import numpy as np
import pytest
from support import check

import relay
from relay import analysis
from relay.analysis import Feature


def test_the_call_graph():
    graph = analysis.CallGraph(
        relay.parse("""
        def @even(%n: int32) -> bool { if (%n == 0) { True } else { @odd(%n - 1) } }
        def @odd(%n: int32) -> bool { if (%n == 0) { False } else { @even(%n - 1) } }
        def @main() { (@even(1), @even(2), @odd) }""")
    )
    names = ("even", "odd", "main")
    assert list(map(graph.ref_count, names)) == [3, 2, 0]
    assert list(map(graph.global_call_count, names)) == [1, 1, 3]
    assert list(map(graph.is_recursive, names)) == [True, True, False]
    assert "@odd, #refs = 2\n  calls @even\n" in str(graph)
    with pytest.raises(relay.RelayError, match="did you mean @even"):
        graph.ref_count("evem")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fn (%x) { %x + %x }", "Function Var Call Op"),
        ("fn (%x) { %0 = -%x; (%0, %0) }", "Function Var Call Op Tuple Graph"),
        ("let %f = fn () { 1 }; %f", "Let Var Function Constant"),
        ("let %f = fn () { %f() }; %f", "Let Var Function Call LetRec"),
        ("fn (%x, Primitive=1) { ref(%x) }", "Function"),
    ],
)
def test_features(text, expected):
    assert analysis.detect_feature(relay.parse_expr(text)) == {Feature[f"f{name}"] for name in expected.split()}


def test_unmatched_cases_are_all_listed():
    mod = relay.parse("""
        type Light { Red, Amber, Green }
        def @main(%a: Light[], %b: Light[]) { match? (%a, %b) { (Red, _) => 0, (Amber, Green) => 1 } }""")

    def names(case):
        return tuple(part.constructor.name_hint if hasattr(part, "constructor") else "_" for part in case.patterns)

    cases = analysis.unmatched_cases(mod["main"].body, mod)
    assert sorted(map(names, cases)) == [("Amber", "Amber"), ("Amber", "Red"), ("Green", "_")]


def test_kinds():
    mod = relay.parse("type Box[A] { Full(A) }")
    box, size = mod.get_global_type_var("Box"), relay.TypeVar("n", relay.TypeKind.ShapeVar)
    assert analysis.check_kind(size) == relay.TypeKind.ShapeVar
    assert analysis.check_kind(mod[box], mod) == relay.TypeKind.TypeData
    assert analysis.check_kind(relay.RefType(box(relay.TypeVar("A"))), mod) == relay.TypeKind.Type
    for wrong, message in (relay.TupleType([size]), "kind ShapeVar"), (box(), "takes 1 type argument, not 0"):
        with pytest.raises(relay.RelayTypeError, match=message):
            analysis.check_kind(wrong, mod)


def test_multiply_accumulates():
    x, w = relay.var("x", shape=(1, 3, 8, 8)), relay.var("w", shape=(4, 3, 3, 3))
    scores = relay.nn.dense(relay.nn.batch_flatten(relay.nn.conv2d(x, w)), relay.var("d"), units=5)
    assert analysis.get_total_mac_number(scores) == 4 * 6 * 6 * 27 + 144 * 5


def test_an_intermediate_has_the_number_that_is_printed():
    mod = relay.parse("def @main(%x: float32, %y: float32) { %0 = exp(%x); %1 = -%0; %1 + %y }")
    expected = relay.parse("def @main(%x: float32) { -exp(%x) }")
    relay.assert_structural_equal(analysis.extract_intermdeiate_expr(mod, 1), expected)
    with pytest.raises(relay.RelayError, match="no expression 3: @main has 3"):
        analysis.extract_intermediate_expr(mod, 3)


def test_equal_fused_functions_are_given_once():
    mod = relay.parse("""def @main(%x: Tensor[(2, 2), float32], %w: Tensor[(2, 2), float32]) {
        nn.dense(nn.relu(nn.dense(nn.relu(nn.dense(%x, %w)), %w)), %w) }""")
    bodies = [function.body.op.name for function in analysis.extract_fused_functions(mod).values()]
    assert bodies == ["nn.relu", "nn.dense"]


def test_fake_quantized_operators_lie_between_dequantize_and_quantize():
    mod = relay.parse("""def @main(%q: Tensor[(4), int8], %f: Tensor[(4), float32]) {
        %0 = nn.relu(nn.relu(qnn.dequantize(%q, 1f, 0)));
        (qnn.quantize(%0, 1f, 0, out_dtype="int8"), qnn.quantize(exp(%f), 1f, 0, out_dtype="int8"), tanh(%0)) }""")
    assert analysis.list_fake_quantized_op_freqs(mod) == {"nn.relu": 2}


def test_calibration_data_are_what_crosses_each_region():
    mod = check("""
        def @split(%a: float32, Compiler="acme") { (%a + 1f, %a * 3f) }
        def @host(%a: float32) { -%a }
        def @main(%x: float32) { @host(@split(%x * 2f).1) }""")
    data = analysis.get_calibration_data(mod, {"x": np.float32(2)})
    assert data == {mod.get_global_var("split"): {"inputs": [4], "outputs": [5, 12]}}


@pytest.mark.parametrize(
    ("body", "number", "expected"),
    [
        ("let %y = %x + 1f; let %unused = %other * 2f; -%y", 2, -3),
        ("let %y = (let %z = %x * 2f; %z + 1f); if (True) { let %w = %y * %y; -%w } else { %other }", 3, -25),
        ("let %f = fn (%a: float32) { if (%a < 9f) { %f(%a * %x) } else { %a } }; %f(1f) + %other", 3, 16),
        ("let %r = ref(1f); ref_write(%r, %x); let %y = -ref_read(%r); ref_write(%r, %other); %y", 0, -2),
        ("let %r = ref(1f); (ref_write(%r, %x), -ref_read(%r))", 0, -2),
        ("let %r = ref(%other); -%x", 0, -2),
    ],
)
def test_an_extracted_expression_takes_only_inputs_of_main(body, number, expected):
    part = analysis.extract_intermediate_expr(
        relay.parse(f"def @main(%x: float32, %other: float32) {{ {body} }}"), number
    )
    assert [param.name_hint for param in part["main"].params] == ["x"]
    assert relay.create_executor(mod=part).evaluate()(2.0) == expected


def test_an_expression_within_a_recursive_function_takes_its_parameters():
    module = relay.parse(
        "def @main() { let %f = fn (%n: int32) { if (%n < 1) { 1 } else { %n * %f(%n - 1) } }; %f(3) }"
    )
    assert relay.create_executor(mod=analysis.extract_intermediate_expr(module, 3)).evaluate()(4) == 24


def test_an_extracted_value_comes_with_the_definitions_that_it_uses():
    module = relay.parse("""
        type Box { Boxed(float32) }
        def @open(%box: Box[]) { match (%box) { Boxed(%x) => %x } }
        def @twice(%x: float32) { @open(Boxed(%x + %x)) }
        def @unused() { 1 }
        def @main(%x: float32) { @twice(%x) + 1f }""")
    part = relay.analysis.extract_intermediate_expr(module, 0)
    assert {var.name_hint for var in part} == {"main", "open", "twice"}
    assert relay.create_executor(mod=part).evaluate()(3.0) == 6
