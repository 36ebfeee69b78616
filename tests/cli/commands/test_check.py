"""`relay check` reports every independent error, and none that follows from another."""

import difflib
import random
import re
import subprocess
import sys

import pytest
from command_models import MODEL

GOOD = """type Shape { Dot, Line(int32), Box(int32, int32) }
def @area(%shape: Shape) -> int32 {
  match (%shape) {
    Dot => 0,
    Line(%n) => %n,
    Box(%w, %h) => %w * %h,
  }
}
def @main(%x: Tensor[(2, 3), float32],
          %y: Tensor[(3), float32],
          %flag: bool) {
  %0 = add(%x, %y);
  %1 = sum(%x, axis=[1]);
  let %f = fn (%a: float32) {
    %a * 2f
  };
  let %z: float32 = %f(1f);
  %2 = if (%flag) {
    exp(%y)
  } else {
    tanh(%y)
  };
  %3 = @area(Box(2, 3));
  (%0, %1, %z, %2, %3)
}
"""
SLIPS = [
    ("Line(int32)", "Line(int32", 1, "expected `)` or `,`"),
    ("Box(int32,", "Box(in32,", 1, "unknown type in32"),
    ("type Shape", "typ Shape", 1, "expected `;`"),
    ("-> int32", "-> in32", 2, "unknown type in32"),
    ("def @area", "@area", 2, "expected"),
    ("Dot => 0", "Dit => 0", 4, "unknown constructor Dit"),
    ("Dot => 0,", "Dot => 0", 4, "expected `,`"),
    ("Line(%n) =>", "Line(%n)", 5, "expected `=>`"),
    ("Line(%n)", "Line(%n, %m)", 5, "Line has 1 field"),
    ("%w * %h", "%w * %g", 6, "unknown variable %g"),
    ("3), float32],", "3), flaot32],", 9, "flaot32"),
    ("[(3), float32],", "[(3), float32]", 11, "expected `)` or `,`"),
    ("%flag: bool", "flag: bool", 11, "expected a variable"),
    ("add(%x, %y)", "add(%x, %y", 12, "expected `)` or `,`"),
    ("add(%x, %y);", "add(%x, %y)", 12, "expected `;`"),
    ("add(%x, %y)", "add(%x, $)", 12, "unexpected character `$`"),
    ("add(%x, %y)", "add(1, 1f)", 12, "int32"),
    ("%0 = ", "%O = ", 24, "unknown variable %0"),
    ("axis=[1]", "axis=[1], axis=0", 13, "given twice"),
    ("axis=[1]", "axes=[1]", 13, "no attribute axes"),
    ("axis=[1])", 'axis="1)', 13, "not closed"),
    ("(%a: float32)", "(%a float32)", 14, "expected"),
    ("%a * 2f", "%a * * 2f", 15, "expected an expression"),
    ("%z: float32", "%z: int32", 17, "%z is declared as int32"),
    ("%f(1f)", "%f(1q)", 17, "unknown suffix"),
    ("if (%flag) {", "if (%flag {", 18, "expected `)`"),
    ("if (%flag) {", "if (%flag)", 19, "expected `{`"),
    ("exp(%y)", "exq(%y)", 19, "unknown operator exq"),
    ("tanh(%y)", "tanh(%y);", 22, "must end with its result"),
    ("@area(Box(2, 3))", "@aera(@aera(Box(2, 3)))", 23, "unknown function @aera"),
    ("%3)\n}", "%3)\n", 24, "ends before the `}`"),
]
# A slip of these lines hides no error of the others.
APART = [(4, 5), (6,), (10, 11), (12,), (13,), (14, 15), (19,), (22,)]


def errors(command, text, *options):
    status, out, err = command("check", "-", *options, stdin=text)
    found = [(int(line), message) for line, message in re.findall(r"^<stdin>:(\d+):\d+: (.*)", err, re.MULTILINE)]
    assert status == bool(found) and bool(out) != bool(found), err
    return found


@pytest.mark.parametrize(("old", "new", "line", "message"), SLIPS)
def test_one_slip_gives_one_error(command, old, new, line, message):
    found = errors(command, GOOD.replace(old, new, 1))
    assert len(found) == 1 and found[0][0] == line and message in found[0][1], found


@pytest.mark.parametrize("seed", range(25))
def test_slips_in_different_places_give_an_error_each(command, seed):
    generator, text, lines = random.Random(seed), GOOD, []
    for place in APART:
        old, new, line, _ = generator.choice([slip for slip in SLIPS if slip[2] in place and "if (" not in slip[0]])
        text, lines = text.replace(old, new, 1), [*lines, line]
    assert [line for line, _ in errors(command, text)] == lines, text


def test_a_type_error_is_found_in_a_value_whose_only_use_is_lost(command):
    text = "def @main() {\n %0 = 1 + 1f;\n %1 = exp(%0 %0);\n %1\n}"
    assert [line for line, _ in errors(command, text)] == [2, 3]


def test_a_type_is_excused_before_its_definition_too(command):
    text = "def @f(%t: T) { A }\ntype U { C(T) }\ntype T { A B }\ndef @g(%u: U) { %v }"
    assert [line for line, _ in errors(command, text)] == [3, 4]


def test_broken_metadata_is_one_error(command):
    text = "%0 = meta[relay.Constant][0] + meta[relay.Constant][1];\n%0 + %q\n#[metadata]\n{"
    assert [line for line, _ in errors(command, text)] == [2, 3]


def test_the_reading_options_still_apply(command):
    log = "before\ndef @main(%x) {\n  %0 = %x + 1;\n  (%0, %y)\n}\nafter"
    assert [line for line, _ in errors(command, log, "--nth", "1", "--input-type", "x=float32")] == [3, 4]
    assert command("check", "-", stdin=log)[2].count("\n") == 1


@pytest.mark.parametrize("opening", ["(", "{", "-", "if (1) { "])
def test_an_error_deep_within_brackets(command, opening):
    assert len(errors(command, f"def @main() {{ {opening * 3000} $ }}")) == 1


def test_thousands_of_errors(command):
    text = "".join(f"%{n} = exp(%v{n} %v{n});\n" for n in range(2000))
    assert len(errors(command, f"def @main() {{\n{text}1 }}")) == 2000


@pytest.mark.parametrize(
    "line",
    [
        "def @func_N(%x: float32) { @fun_N(%x) }",
        "def @func_N(%value_N: float32) { %valu_N }",
        "type Thing_N { Make_N } def @func_N(%x: Thin_N[]) { %x }",
        "type Thing_N { Make_N } def @func_N(%x: Thing_N[]) { match (%x) { Mak_N => 1 } }",
    ],
)
def test_each_unknown_name_is_reported_but_only_the_first_ones_search_all_names(command, monkeypatch, line):
    searches, search = [], difflib.get_close_matches
    monkeypatch.setattr(difflib, "get_close_matches", lambda *args, n: searches.append(1) or search(*args, n=n))
    err = command("check", "-", stdin="\n".join(line.replace("_N", f"_{n}") for n in range(150)))[2]
    assert err.count(": unknown ") == 150 and "did you mean" in err.splitlines()[0] and len(searches) < 50


@pytest.fixture
def command(command, tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    return command


def test_check_reports_on_each_file(command, tmp_path):
    (tmp_path / "bad.relay").write_text("1 + 1f")
    (tmp_path / "latin.relay").write_bytes(b"1\n// \xe9")
    status, out, err = command("check", "bad.relay", "none.relay", "latin.relay", "m.relay")
    assert status == 1 and out.startswith("m.relay: ok")
    assert "bad.relay:1:3: add" in err and "cannot read none.relay" in err and "latin.relay:2: the text is not" in err


def test_checking_does_not_load_numpy(command):
    script = (
        "import sys; from relay.cli.main import main; main(['check', 'm.relay']); assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
