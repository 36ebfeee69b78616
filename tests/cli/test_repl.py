import io
import sys

import numpy as np
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from relay.cli.main import main
from relay.cli.repl.completion import RelayCompleter
from relay.cli.repl.entries import Entry
from relay.cli.repl.shell import COMMANDS, Shell
from relay.ir.op import operators

COUNTER = "let %r = ref(0); let %next = fn () { ref_write(%r, ref_read(%r) + 1); ref_read(%r) }"


class Script:
    def __init__(self, status, printed):
        self.status, self.out, self.err = status, printed.out, printed.err
        self.values = [line.partition(" /* ty=")[0] for line in printed.out.splitlines()]


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*lines, options=()):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
        return Script(main(["repl", *options]), capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (["\ufefflet %x = 2\r", "let %x = %x * 3;\r", "", "// a remark (", "%x"], ["6"]),
        (["let %a = 1; let %b = %a + 1; %a + %b", "%b", "%b;"], ["3", "2"]),
        (["%0 = 1 + 2; %1 = %0 * %0", "(%0, %1)"], ["(3, 9)"]),
        (['let %"a b" = (1, 2) // a remark', 'let %c.d = %"a b".1', "%c.d"], ["2"]),
        (["let %x = 1", "(let %x = 2; %x)", "%x"], ["2", "1"]),
        ([COUNTER, "let %first = %next()", "%first", "%first", "%next()", "ref_read(%r)"], ["1", "1", "2", "2"]),
        (["let %n = 1", "let %f = fn () { %n }", "let %n = 2f", "%f()"], ["1"]),
        (["let %f = fn (%n: int32) -> int32 { if (%n < 2) { 1 } else { %n * %f(%n - 1) } }", "%f(5)"], ["120"]),
        (["let %id = fn [A](%a: A) { %a }", "(%id(1), %id(2f))"], ["(1, 2f)"]),
        (["let %none = Nil", "Cons(1, %none)", "Cons(1f, %none)"], ["Cons(1, Nil)", "Cons(1f, Nil)"]),
        (["def @f() { 1 }", "def @g() { @f() }", "@g()", "def @f() { 2f }", "@g()"], ["1", "2f"]),
        (["def @main() { 1 }", "@main() + 1"], ["2"]),
        (["let %x = 2", "def @f() { 1 } @f() + %x"], ["3"]),
        (["@length(Cons(1, Nil))", "def @foldl() { 7 }", "(@length(Cons(1, Nil)), @foldl())"], ["1", "(1, 7)"]),
        (["@length(Cons(1, Nil))", "type List { Nil, Cons(int32) }", "Cons(1)"], ["1", "Cons(1)"]),
        (["type T { A }", "let %t = A", "type T { A }", "%t"], ["A"]),
        (["add(1, /* ) /* nested */", "still ) */", "", "2)", "3"], ["3", "3"]),
        (["1", ":q", "2"], ["1"]),
        ([COUNTER, ":type (%next(),", " 1f)", "ref_read(%r)"], ["(int32, float32)", "0"]),
    ],
)
def test_scripts(script, lines, values):
    result = script(*lines)
    assert (result.status, result.err, result.values) == (0, "", values)


def test_a_closure_keeps_its_definitions_even_if_it_has_not_run(script):
    before = ["def @f() { 1 }", "def @g() { @f() + @f() }", "let %h = fn () { @g() }"]
    assert script(*before, "def @f() { 5f }", "(%h(), @g())").values == ["(2, 10f)"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("def @f(%n: int32) { 1f }", "<stdin>:3:30: multiply"),
        ("def @f(%n: int32) { %x }", "@f cannot use the variable %x"),
        ("type T { B }", "no constructor A"),
        ("type U { A }", "T and U cannot both have"),
        ("let %x = 5; let %y = match? Some(1) { None => 0 }", "no arm"),
        ("def @f(%n: int32) { 0 } match? Some(1) { None => 0 }", "no arm"),
        ("let %x = ref(Nil)", "add an annotation"),
        ("let %x =", "<stdin>:5:9: expected an expression, but found the end of the text"),
        ("(1]", "<stdin>:5:3: expected"),
        ("free_var %q: int32; %q", "%q has no value"),
        (":lod x", "line 5: there is no command :lod; did you mean :load?"),
        (":load absent(.relay", "cannot read absent(.relay"),
        (":save absent/file.relay", "cannot write"),
        (":type", "usage: :type EXPR"),
        (":type %y", "<stdin>:5:7: unknown variable %y"),
        (":target tpu", "unknown target"),
        (":doc nn.rellu", "did you mean nn.relu?"),
    ],
)
def test_an_error_changes_nothing(script, entry, words):
    before = ["type T { A } def @t() { A }", "def @f(%n: int32) { %n + 1 }", "def @g(%n: int32) { @f(%n)   * 2 }"]
    result = script(*before, "let %x = 1", entry, "(@g(%x), @t())")
    assert result.status == 1 and words in result.err and result.values == ["(4, A)"]


def test_input_that_ends_inside_a_bracket_fails(script):
    result = script("1", "add(1,", "2")
    assert result.status == 1 and "the `(` of line 2" in result.err


def test_changing_a_type_forgets_its_values(script):
    made = ["type T { A(int32) }", "type Box { Box(List[T]) }", "let %box = Box(Cons(A(1), Nil)); let %n = 1"]
    result = script(*made, "type T { A(float32, bool) }", "%n", "%box")
    assert result.values == ["1"] and "%box is forgotten" in result.err and "unknown variable %box" in result.err


@pytest.mark.parametrize(
    "expr",
    [
        *("1f / 3f", "-1i8", "[[1f16], [0.1f16]]", "(0f / 0f, -inff, True)", "(1u64,)", "()", "Cons(Some(1), Nil)"),
        *('zeros(shape=[0, 2], dtype="int8")', "ref([1bf16])", "1e-310f64"),
    ],
)
def test_a_value_can_be_pasted_back(script, expr):
    printed = script(expr).out
    assert " /* ty=" in printed and script(printed).out == printed


@pytest.mark.parametrize(("main_definition", "ran"), [("", "([1f, 2f], "), ("def @main() { @f(B(3)) }", "3\n")])
def test_a_saved_session_loads_and_runs(script, capsys, main_definition, ran):
    definitions = ["type T { B(int32) }", "def @f(%t: T) { match %t { B(%n) => %n } }", main_definition]
    variables = ["let %a.b = [1f, 2f]", COUNTER, "let %same = %r; let %0 = Cons(B(%next()), Nil)"]
    saving = script(*definitions, *variables, ":save 'my session.relay'")
    assert saving.status == 0 and "%next is not saved" in saving.err
    loaded = script(":load my session.relay", "%a.b", "@map(@f, %0)", "ref_write(%r, ref_read(%r) + 5);", "%same")
    assert (loaded.err, loaded.values) == ("", ["[1f, 2f]", "Cons(1, Nil)", "ref(6)"])
    assert main(["run", "my session.relay"]) == 0 and capsys.readouterr().out.startswith(ran)


def test_long_lists_are_saved_and_cycles_are_not(script):
    count = "def @count(%n: int32) -> List[int32] { if (%n == 0) { Nil } else { Cons(%n, @count(%n - 1)) } }"
    cycle = ["type Knot { Knot(ref(Knot)), End }", "let %knot = ref(End); ref_write(%knot, Knot(%knot));"]
    assert "cycle" in script(count, *cycle, "let %long = @count(3000)", ":save long.relay").err
    assert script("@length(%long)", options=["long.relay"]).values == ["3000"]


def test_load_takes_programs_whole_and_tensors_as_variables(script, tmp_path):
    (tmp_path / "good.relay").write_text("def @a() { @b() }\ndef @b() { 1 }")
    (tmp_path / "bad.relay").write_text("def @b() { 2 }\ndef @c() { 1 + 1f }")
    np.savez(tmp_path / "tensors.npz", **{"fc.weight": np.int8([3, 4])})
    result = script(":load bad.relay", "@a()", ":load tensors.npz", "%fc.weight", options=["good.relay"])
    assert result.values == ["1", "[3i8, 4i8]"] and result.err.startswith("bad.relay:2:")


def test_values_outlive_a_change_of_target(script):
    on_device = [":target cuda-sim", "let %r = ref(%double(%x + %x)); let %add = fn () { %x + %x }", ":target"]
    start = "let %x = [1f, 2f]; let %double = fn (%t: Tensor[(2), float32]) { %t * 2f }"
    result = script(start, *on_device, ":target cpu", "%double(ref_read(%r)) + %add()")
    assert (result.err, result.values) == ("", ["cuda-sim", "[10f, 20f]"])


def test_commands_that_inform(script):
    assert "nn.softmax(%data, axis=-1)" in script(":doc nn.softmax").out
    assert script(":doc Some").out.startswith("type Option[A]") and script(":doc @map").out.startswith("def @map")
    assert script(*(f":doc {name}" for name in operators())).status == 0
    assert all(f":{name}" in script(":help").out for name in COMMANDS)
    assert script("def @f() { 1 }", "let %x = 2", ":list").out == "@f: fn () -> int32\nlet %x: int32 = 2;\n"
    value, duration = script(":time 1 + 1").values
    assert value == "2" and duration.endswith(" ms on cpu")


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("1 + nn.softm", ["nn.softmax"]),
        ("nn.softmax(%weight, ", ["axis="]),
        ("nn.conv2d(sum(%a, axis=[1]),\n %b, kernel_", ["kernel_size=", "kernel_layout="]),
        ("1+%we", ["%weight"]),
        ("fn (%argument: int32) { %ar", ["%argument"]),
        ("@foldr1", ["@foldr1"]),
        ("@mi", ["@mine"]),
        ("Circ", ["Circle"]),
        (":t", [":type", ":time", ":target"]),
        (":target cu", ["cuda", "cuda-sim"]),
        (":load mo", ["del.relay"]),
    ],
)
def test_completion(tmp_path, monkeypatch, text, offered):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.relay").touch()
    shell = Shell(is_interactive=False)
    shell.enter(Entry("type Shape { Circle } def @mine() { 1 } let %weight = 1"))
    completions = RelayCompleter(shell.session).get_completions(Document(text), CompleteEvent())
    assert [completion.text for completion in completions] == offered


LAYERED = """def @main(%x: Tensor[(1, 2), float32], %w: Tensor[(1, 2), float32]) {
  %0 = nn.dense(%x, %w) /* span=fc/MatMul:0:0 */;
  negative(%0) /* span=flip:0:0 */
}"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.relay").write_text(LAYERED)
    np.savez(tmp_path / "w.npz", w=np.float32([[10, 1]]))


@pytest.mark.parametrize(
    ("text", "completed"),
    [
        ('%"fc/Ma', '%"fc/MatMul"'),
        ("max(%fc/M", "max(%fc/MatMul"),
        ("%a", '%"a;b"'),
        ('%"fc/MatMul" + %"fl', '%"fc/MatMul" + %"flip"'),
        ('%"fc/MatMul" + %fl', '%"fc/MatMul" + %flip'),
    ],
)
def test_a_quoted_name_is_completed(text, completed):
    shell = Shell(is_interactive=False)
    shell.run([Entry(LAYERED), Entry('let %"a;b" = 1')])
    (found,) = RelayCompleter(shell.session).get_completions(Document(text), CompleteEvent())
    assert text[: found.start_position] + found.text == completed


def test_the_hosts_targets_share_values(command):
    script = ":target native\nlet %x = exp(0f)\n:target c\n%x + 1f\n:target cuda-sim\n"
    _, out, err = command("repl", stdin=script)
    assert out.startswith("2f ") and "and cuda-sim cannot share values" in err


@pytest.mark.parametrize("word", ["exit", "quit", "exit()", ":exit"])
def test_help_and_exit_need_no_colon(command, word):
    status, out, err = command("repl", stdin=f"help\n{word}\n40 + 2\n")
    assert (status, err) == (0, "") and ":load FILE" in out and "42" not in out


def test_loaded_weights_bind_to_the_model(script, model):
    lines = ":load m.relay", ":load w.npz", "@main([[1f, 2f]])", "%0", "let %x = [[3f, 4f]]", "%flip", "@main(%x)"
    assert script(*lines).values == ["[[-12f]]", "[[12f]]", "[[-34f]]", "[[-34f]]"]


def test_a_value_of_the_model_names_the_input_that_it_lacks(script, model):
    assert "%0 needs %x; call @main first" in script(":load m.relay", ":load w.npz", "%0").err


@pytest.mark.parametrize("file", ["m.json", "m.onnx"])
def test_load_takes_a_model_with_its_weights(script, model, file):
    main(["convert", "m.relay", "--inputs", "w.npz", "-o", file])
    assert script(f":load {file}", "@main([[1f, 2f]])", '%"fc/MatMul"').values == ["[[-12f]]", "[[12f]]"]
