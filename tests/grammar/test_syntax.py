import json
import re

import numpy as np
import pytest
from support import CORPUS, check, needs_corpus, run

import relay
from relay.ir.traversal import post_order

PROGRAM = """#[version = "0.0.5"]
// größe
def @main(%x: Tensor[(2), float32]) {
  %0 = add(%x, 1f); /* a /* nested */ comment */
  multiply(%0, %0)
}
"""


def same(left, right):
    return relay.structural_equal(relay.parse(left), relay.parse(right))


@pytest.mark.parametrize(
    "variant",
    [
        PROGRAM.replace("\n", "\r\n"),
        PROGRAM.replace("\n", "\r"),
        "\ufeff" + PROGRAM,
        ("\ufeff" + PROGRAM).encode(),
        PROGRAM.replace("  ", "\t"),
        PROGRAM.replace(" ", "\u00a0"),
        PROGRAM.partition("\n")[2],
        "// #[metadata] in a comment\n" + PROGRAM.rstrip(),
    ],
)
def test_files_as_people_save_them(variant):
    assert same(variant, PROGRAM)


def test_a_metadata_section_survives_crlf_and_a_bom():
    text = relay.parse("[1f, 2f]").astext()
    assert run("\ufeff" + text.replace("\n", "\r\n")).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("1 + 2 * 3 < 4 == True", "equal(less(add(1, multiply(2, 3)), 4), True)"),
        ("1 - 2 - 3", "subtract(subtract(1, 2), 3)"),
        ("-(1) * -2", "multiply(negative(1), -2)"),
        ("if (True) { 1 } else if (False) { 2 } else { 3 }", "if True { 1 } else { if False { 2 } else { 3 } }"),
        ("let %a = let %b = 1; %b; %a", "let %a = (let %b = 1; %b); %a"),
        ("let %a = 1; let %a = %a + 1; %a", "let %a = 1; let %b = %a + 1; %b"),
        ("let %a = (1,); let %a.0 = %a.0; %a.0", "let %a = (1,); let %b = (%a).0; %b"),
        ('fn (%"a b": int32) { %"a b" }', "fn (%x: int32) { %x }"),
        ("fn (%x:0: int32, %/a/b: int32) { %x:0/%/a/b }", "fn (%x: int32, %y: int32) { %x / %y }"),
        ("fn (%x: Tensor[(-1, 2i64,), float32]) { %x }", "fn (%x: Tensor[(?, 2), float32]) { %x }"),
        ("sum(1, axis=(0, 1), keepdims=(bool)1)", "sum(1, axis=[0i64, 1], keepdims=True)"),
        ("sum(1, axis=(nullptr))", "sum(1)"),
        ("(0 /* ty=int64 */, 1f /* float16 */, 2 /* two */, 4294967296)", "(0i64, 1f16, 2, 4294967296i64)"),
        ("[1, 2.5]", "[1f, 2.5f]"),
        ("def @main() { Late } type T { Late }", "type T { Late } def @main() { Late() }"),
    ],
)
def test_two_spellings_of_one_program(typed, plain):
    assert same(typed, plain)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("nn.pad(1f, pad_width=[], pad_value=2f)", "nn.pad(1f, 2f, pad_width=[])"),
        ("reshape(1, newshape=[1], reverse=True)", "contrib_reverse_reshape(1, newshape=[1])"),
        ("scatter_add(1, 2, 3, axis=0)", 'scatter_elements(1, 2, 3, reduction="add")'),
        ('nn.upsampling(1, scale=2, method="BILINEAR")', 'nn.upsampling(1, scale_h=2f, scale_w=2f, method="bilinear")'),
        (
            'image.resize(1, size=[2, 2], method="bicubic", align_corners=True)',
            'image.resize2d(1, size=[2, 2], method="cubic", coordinate_transformation_mode="align_corners")',
        ),
        ("qnn.dense(1, 2, input_zero_point=3, kernel_zero_point=4)", "qnn.dense(1, 2, 3, 4, 1f, 1f)"),
        (
            "qnn.requantize(1, input_scale=2f, input_zero_point=3, output_scale=4f, output_zero_point=5)",
            "qnn.requantize(1, 2f, 3, 4f, 5)",
        ),
        ("v0.0.4 nn.batch_matmul(1, 2)", "nn.batch_matmul(1, 2, transpose_b=True)"),
        ("stop_fusion(1)", "annotation.stop_fusion(1)"),
        ("on_device(1, device_type=2)", "on_device(1, virtual_device=VirtualDevice(device_type=2))"),
        ("argmax(1) /* ty=int64 */", 'argmax(1, dtype="int64")'),
        ("fn (%x: Tensor[(2i64), int8]) { argmin(-%x) }", 'fn (%x: Tensor[(2), int8]) { argmin(-%x, dtype="int64") }'),
        ("v0.0.1\nlet %t = (1,)\n%0 = 2 # two\n%t.0", "let %t = (1,); %t.0"),
        ("v0.0.4\nfree_var %t: (int8,)\nfree_var %u\n(%t.0,\n%u)", "free_var %t: (int8,); free_var %u; (%t.0, %u)"),
        ("fn () {\n  free_var %x: int8\n  %0 = %x;\n  %0\n}", "fn () { free_var %x: int8; %x }"),
        ("free_var %x: int8;\n%0 = -%x\n(%0, %0)", "free_var %x: int8; %0 = -%x; (%0, %0)"),
        ("let %a = 1 // one;\nnn.batch_matmul(%a, %a)", "let %a = 1; nn.batch_matmul(%a, %a, transpose_b=False)"),
        ("(Cons(A, List[A]), Some(A), Cons(A, List[A])(1, Nil))", "(Cons, Some, Cons(1, Nil))"),
        (
            "type T { t(Tensor[(?, 2), int8], T) } (t(Tensor[(-1, 2i64), int8], T[]))",
            "type T { t(Tensor[(?, 2), int8], T) } t",
        ),
        ("type T { Wrap(int32) } Wrap(int32)", "type T { Wrap(int32) } Wrap"),
        ("def @main() { Some(A) } type T { A }", "def @main() { Some(A()) } type T { A }"),
        ("ones(meta[relay.attrs.InitOpAttrs][3]) /* ty=Tensor[(2), int8] */", 'ones(shape=[2], dtype="int8")'),
        ("cast(1, meta[relay.attrs.CastAttrs][0]) // ty=float16", 'cast(1, dtype="float16")'),
        ("dyn.zeros([2], meta[relay.attrs.InitOpAttrs][0]) /* Tensor[(?), int8] */", 'dyn.zeros([2], dtype="int8")'),
    ],
)
def test_older_dialects(old, new):
    assert same(old, new)


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("add(1 2)", "1:7", "expected `)` or `,`, but found `2`"),
        ("def @f() {\n  %0 = 1\n  %1 = %0;\n  %1\n}", "2:9", "expected `;`, but found `%1`"),
        ("def @f() {\n  add(1, 2)\n", "2:12", "the text ends before the `}` for the `{` of line 1"),
        ("def @f() { 1; }", "1:15", "a block must end with its result"),
        ("def f() { 1 }", "1:5", "expected a name such as @main"),
        ("fn (%x: ) { %x }", "1:9", "expected a type"),
        ("if (True) { 1 }", "1:16", "expected `else`"),
        ("sum(1, axis=)", "1:13", "expected an attribute's value"),
        ("match (1) { 1 => 2 }", "1:13", "expected a pattern"),
        ("fn (%count: int32) { %cuont }", "1:22", "unknown variable %cuont; did you mean %count?"),
        ("type T { Left } match (Left) { Lfet => 1 }", "1:32", "unknown constructor Lfet; did you mean Left?"),
        ("def @f() { 1 } def @f() { 2 }", "1:20", "@f is defined twice"),
        ("type T { A, A }", "1:13", "the constructor A is defined twice"),
        ("sum(1, axis=[0], axis=[1])", "1:18", "given twice"),
        ("sum(axis=[0], 1)", "1:5", "attributes must come after the arguments"),
        ("[[1, 2], [3]]", "1:10", "the same shape"),
        ("[1i8, 2f]", "1:1", "differ in dtype"),
        ("1e99f", "1:1", "too large for float32"),
        (f"[1f, {10**40}]", "1:6", "too large for float32"),
        ("1e39bf16", "1:1", "too large for bfloat16"),
        ("1000f /* ty=e4m3_float8 */", "1:1", "too large for e4m3_float8"),
        ("-1e5f /* ty=e5m2_float8 */", "1:1", "too large for e5m2_float8"),
        ("[" * 65 + "1" + "]" * 65, "1:1", "this tensor has 65 axes, and the most is 64"),
        ('cast(1, "int8")', "1:9", "a string cannot be an input; attributes are given by name: dtype="),
        ("v0.0.4\n%0 = 1\n%0", "2:7", "expected `;`"),
        ("fn () {\n  exp(1f)\n  exp(2f)\n}", "2:10", "expected `;`"),
        ("%0 = 1\n%1 = %0\n%2", "3:1", "unknown variable %2"),
        ("12x", "1:1", "unknown suffix"),
        ("1 /* open", "1:3", "never closed"),
        ('cast(1, dtype="int8)', "1:15", "string is not closed"),
        ("cast(1, dtype=\u201cint8\u201d)", "1:15", "LEFT DOUBLE QUOTATION MARK"),
        ('#[version = "0.0.9"] 1', "1:1", "version 0.0.9 is not known"),
        ("fn (%x: Tensor[(2), flaot32]) { %x }", "1:9", "unknown dtype flaot32; did you mean float32?"),
        ("fn (%x: Tensor[(-2), float32]) { %x }", "1:17", "-2 cannot be the size"),
        ("(meta[relay.attrs.XAttrs][0], 1)", "1:2", "only as the last argument"),
    ],
)
def test_one_mistake_gets_one_located_message(text, place, message):
    with pytest.raises(relay.RelaySyntaxError) as raised:
        relay.parse(text, "f.relay")
    assert str(raised.value).startswith(f"f.relay:{place}: ")
    assert message in raised.value.message
    assert not re.search(r"\b[A-Z_]{4,}\b", raised.value.message.replace(message, "").replace("U+201C", ""))


def test_an_error_quotes_its_line_with_carets():
    with pytest.raises(relay.RelayError) as raised:
        check("def @main() {\n  1 + nn.rleu(2)\n}")
    assert str(raised.value).splitlines() == [
        "test.relay:2:7: unknown operator nn.rleu; did you mean nn.relu?",
        "    1 + nn.rleu(2)",
        "        ^^^^^^^^^^",
    ]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_text_that_is_not_utf8(encoding):
    with pytest.raises(relay.RelaySyntaxError, match="not UTF-8"):
        relay.parse(PROGRAM.encode(encoding))


def _damaged(change):
    program, _, section = relay.parse("[1f, 2f]").astext().partition("#[metadata]")
    document = json.loads(section)
    change(document)
    return f"{program}#[metadata]\n{json.dumps(document)}"


def _constant(document):
    return next(node for node in document["nodes"] if node["type_key"] == "relay.Constant")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (relay.parse("[1f]").astext()[:-40], "metadata section is cut short"),
        (relay.parse("[1f]").astext() + "def @f() { 1 }", "must be the last thing"),
        (relay.parse("[1f]").astext().replace("Constant][0]", "Constant][1]"), "no entry for meta[relay.Constant][1]"),
        (_damaged(lambda d: d.update(root=99)), "refers to node 99"),
        (_damaged(lambda d: d.update(b64ndarrays=[])), "refers to tensor 0"),
        (_damaged(lambda d: d.update(b64ndarrays=[d["b64ndarrays"][0][:-4]])), "is cut short: it takes 8 bytes"),
        (_damaged(lambda d: d.update(b64ndarrays=["AAAA" * 20])), "does not start with TVM's header"),
        (_damaged(lambda d: _constant(d).pop("attrs")), "'data' is missing"),
        (_damaged(lambda d: _constant(d).update(type_key="Array", data=[d["nodes"].index(_constant(d))])), "itself"),
    ],
    ids=lambda value: value[:30] if "[version" not in value else "",
)
def test_a_bad_metadata_section_names_its_fault(text, message):
    with pytest.raises(relay.RelaySyntaxError) as raised:
        relay.parse(text)
    assert message in raised.value.message and raised.value.span


def test_left_out_constants_keep_their_indices_beside_real_ones():
    module = relay.parse("[1f, 2f] + meta[relay.Constant][0] /* ty=Tensor[(2), float32] */")
    again = relay.parse(module.astext())
    assert relay.structural_equal(module, again)
    main = relay.create_executor(mod=again).evaluate()
    assert main(**{"meta[relay.Constant][0]": np.float32([10, 20])}).tolist() == [11, 22]


def test_an_unknown_operator_checks_by_its_comment_and_never_runs():
    text = "def @main(%x: int8) { vendor.op(%x, lanes=4) /* ty=Tensor[(4), int8] */ }"
    assert str(check(relay.parse(text).astext())["main"].ret_type) == "Tensor[(4), int8]"
    with pytest.raises(relay.RelayRuntimeError, match=r"unknown operator vendor\.op"):
        run(text, 1)


@pytest.mark.parametrize("name", ["ethos-u", "add", "scatter", "let"])
def test_a_quoted_callee_is_an_unknown_operator_of_any_name(name):
    text = f'"{name}"(1, 2, lanes=4) /* ty=int8 */'
    assert text in check(text).astext()
    with pytest.raises(relay.RelayRuntimeError, match=f"unknown operator {name}"):
        run(text)


def test_printing_follows_tvms_layout():
    text = "def @main(%a.b: float32) { let %x.y = exp(-%a.b); if (%x.y > 1f) { (%x.y, 0.1f) } else { (2f, 1e-9f) } }"
    assert relay.parse(text).astext().splitlines() == [
        '#[version = "0.0.5"]',
        "def @main(%a.b: float32) {",
        "  %0 = negative(%a.b);",
        "  let %x_y = exp(%0);",
        "  %1 = greater(%x_y, 1f);",
        "  if (%1) {",
        "    (%x_y, 0.1f)",
        "  } else {",
        "    (2f, 1e-09f)",
        "  }",
        "}",
    ]


@needs_corpus
def test_a_module_saved_as_json_is_the_module_of_its_text():
    saved, text = (relay.load(CORPUS / "models" / f"small_convnet.{suffix}") for suffix in ("tvm.json", "relay"))
    inputs = np.load(CORPUS / "models" / "small_convnet.npz")
    results = [relay.create_executor(mod=module).evaluate()(inputs["data"]) for module in (saved, text)]
    np.testing.assert_allclose(results[0][0], inputs["out0"], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        "ones(meta[relay.attrs.InitOpAttrs][0]) /* ty=Tensor[(?), int8] */",
        "annotation.cast_hint(1, meta[relay.attrs.CastHintAttrs][0]) /* ty=int32 */",
    ],
)
def test_left_out_attributes_that_the_type_does_not_give_stay_missing(call):
    assert call in relay.parse(call).astext()
    with pytest.raises(relay.RelayRuntimeError, match="the metadata section is left out"):
        run(call)


@pytest.mark.parametrize("second", ["%b", "-%b", "(let %c = %b; %c)", "exp(%b) /* ty=Tensor[(1, 4, 3), float32] */"])
def test_a_type_comment_settles_whether_batch_matmul_transposes(second):
    text = f"fn (%a: Tensor[(1, 2, 3), float32], %b: Tensor[(1, 4, 3), float32]) {{ nn.batch_matmul(%a, {second})"
    assert relay.parse(text + " /* ty=Tensor[(1, 2, 4), float32] */ }")["main"].body.attrs.transpose_b
    for comment in "", "/* ty=Tensor[(1, 2, 3), float32] */":
        with pytest.raises(relay.RelayTypeError, match="they fit with transpose_b=True"):
            check(text + comment + "}")


@pytest.mark.parametrize("call", ["@apart(%x)", "call_lowered(@apart, (%x,))"])
def test_a_global_printed_apart_checks_by_its_comment_and_never_runs(call):
    text = f"def @main(%x: int8) {{ -{call} /* ty=Tensor[(4), int8] */ }}"
    module = relay.parse(relay.parse(text).astext())
    assert str(check(relay.transform.InferType()(module).astext())["main"].ret_type) == "Tensor[(4), int8]"
    with pytest.raises(relay.RelayError, match="no function is called @apart"):
        run(text, 1)
    with pytest.raises(relay.RelayTypeError, match="unknown function @apart"):
        check(f"def @main(%x: int8) {{ ({call} /* ty=int8 */, {call}) }}")


def test_the_tables_of_the_grammar_are_built_once(tmp_path, monkeypatch):
    from relay.grammar.text import driver

    monkeypatch.setattr(driver, "user_cache_path", tmp_path.joinpath)
    driver.load_grammar.__wrapped__()
    monkeypatch.setattr(driver.Lark, "__init__", None)
    assert driver.load_grammar.__wrapped__()[0].rules


@pytest.mark.parametrize("let", ["", "let "])
def test_a_repeated_form_of_call_reads_as_the_grammar_reads_it(let):
    """Two spaces before `=` keep a binding from the short cut."""
    text = f"""def @main(%x: Tensor[(2, 3), float32], %a::b.0: (float32,), %m: Tensor[(1, 2, 3), float32]) {{
      {let}%0 = %x;
      {let}%1 = sum(%0, axis=[1], keepdims=True) /* span=one:0:0 */;
      {let}%1 = sum(%1, axis=[1], keepdims=True) /* span=two:0:0 */;
      {let}%2 = sum(%1, axis=[0], keepdims=True);
      {let}%3 = add(%2, %1);
      {let}%4 = add(%3, %a::b.0.0);
      {let}%5 = fn (%x: float32) {{ {let}%6 = %x; {let}%7 = add(%x, %6); %7 }};
      {let}%8 = add(%x, %4) /* /* */ ; */;
      {let}%9 = nn.batch_matmul(%m, %m) /* ty=Tensor[(1, 2, 2), float32] */;
      {let}%10 = nn.batch_matmul(%9, %9) /* ty=Tensor[(1, 2, 2), float32] */;
      (%5, %8, %10)
    }}"""
    quick, plain = (relay.transform.InferType()(relay.parse(each)) for each in (text, text.replace(" = ", "  = ")))
    assert relay.structural_equal(quick, plain) and quick.astext() == plain.astext()
    assert [each.span and each.span.binding_name for each in post_order(quick["main"])] == [
        each.span and each.span.binding_name for each in post_order(plain["main"])
    ]


def test_a_repeated_let_keeps_its_type_and_its_label():
    lets = "".join(f"let %v{n + 1}: Tensor[(2), int8] /* span=v{n}:0:0 */ = abs(%v{n});\n" for n in range(4))
    text = f"def @f(%v0: Tensor[(2), int8]) {{\n{lets}%v4 }}\ndef @main(%v4-malformed-ir) {{ %v4 }}"
    quick, plain = relay.parse(text), relay.parse(text.replace(" = ", "  = "))
    assert quick.astext() == plain.astext() and "%v4: Tensor[(2), int8] /* span=v3:0:0 */ =" in quick.astext()
    with pytest.raises(relay.RelaySyntaxError, match=r"^f:5:10: unknown dtype itn8"):
        relay.parse(text.replace("%v4: Tensor[(2), int8]", "%v4: Tensor[(2), itn8]"), "f")


@pytest.mark.parametrize("comment", ["List", "Option[int32] or so", "ty=fn [A](A) ->"])
def test_a_comment_that_is_no_type_changes_nothing(comment):
    text = "type A {{ B }} def @main() {{ let %x = 1 {}; let %y: A = B; %y }}"
    assert relay.structural_equal(relay.parse(text.format(f"/* {comment} */")), relay.parse(text.format("")))


def test_metadata_may_be_given_as_objects():
    table = {"relay.Constant": [relay.const([1, 2])]}
    assert relay.structural_equal(relay.parse("meta[relay.Constant][0]", "t", None, table), relay.parse("[1, 2]"))
    with pytest.raises(relay.RelayError, match=r"t:1:1: init_meta_table has no entry"):
        relay.parse("meta[relay.Constant][1]", "t", None, table)


def test_a_file_is_read_alike_as_bytes_and_as_text():
    """As bytes, its tensors are taken out before the rest is decoded."""
    module = relay.IRModule.from_expr(relay.Tuple([relay.const([n, 2.5]) for n in range(3)]))
    for text in "// 😀\n" + module.astext(), relay.save_json(module):
        first = text.rindex('"P6G0')
        for variant in text, text[: first + 1] + "\\u0050" + text[first + 2 :]:
            assert relay.structural_equal(relay.parse(variant.encode()), module)
        with pytest.raises(relay.RelayError, match="cut short"):
            relay.parse(text[: first + 9].encode())


def test_a_table_whose_keys_are_not_names_cannot_be_printed():
    with pytest.raises(relay.RelayError, match="must be strings, not Var"):
        relay.parse_expr("fn () { 1 }").with_attr("p", {relay.var("x"): 1, relay.var("y"): 2}).astext()


def test_lists_are_compared_element_by_element():
    ty, expr = relay.TensorType((2,)), "fn (%x) { %x }"
    assert relay.structural_equal((ty, relay.parse_expr(expr)), [ty, relay.parse_expr(expr)])
    assert not relay.structural_equal([ty], [ty, ty]) and not relay.structural_equal([ty, [ty]], [[ty], ty])
