import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import relay
from relay.cli.commands import test as command
from relay.cli.golden.directives import parse_golden
from relay.cli.main import main

DOUBLE = "def @main(%x: Tensor[(2), float32]) { %x + %x }\n"
GIVEN = "// input: %x = [1f, 2f]\n"
PASSING = f"{GIVEN}// expect: [2f, 4f]\n{DOUBLE}"
ILL_TYPED = "def @main() {\n  1 + 1f\n}\n"
FILE = Path("a test.relay")


@pytest.fixture
def golden(tmp_path, monkeypatch, capsys):
    """Writes a file and tests it. Gives the exit status and what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        FILE.write_bytes(text.encode())
        return main(["test", str(FILE), *options]), capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "text",
    [
        PASSING,
        f"// input: %x = [1, 2]  // these take the parameter's dtype\n//expect: [2.0001f,\n//| 4f]\n{DOUBLE}",
        f"{GIVEN}// tolerance: atol=0.2\n// expect: [2.1f, 4f]\n{DOUBLE}",
        f"{GIVEN}// tolerance: rtol=0.1, atol=0\n// expect: [2f, 4.3f]\n{DOUBLE}",
        f"// expect-type: Tensor[(2),float32]\n{DOUBLE}",
        "// expect: (nanf, inff, ref(1), Some(()))\n(0f / 0f, 1f / 0f, ref(1), Some(()))",
        f"// expect-error: line 3: dtypes\n{ILL_TYPED}",
        "def @main() {\n  // expect-error: dtypes\n\n  /* a remark */\n  1 + 1f\n}",
        "def @main() {\n  1 + 1f  // expect-error: dtypes\n}",
        "// expect-error: unexpected character\n1 $ 2",
        "// expect-error: anywhere: no arm\nlet %none: List[int32] = Nil; @hd(%none)",
        f"/*\n// expect: 5\n*/\n{PASSING}",
    ],
)
def test_passes(golden, text):
    assert golden(text) == (0, "1 passed\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            f"{GIVEN}// expect: [2f, 4.01f]\n{DOUBLE}",
            "1 of 2 elements are off, by up to 0.01: [1] is 4f where 4.01f is expected",
        ),
        (f"{GIVEN}// tolerance: rtol=0\n// expect: [2.0001f, 4f]\n{DOUBLE}", "elements are off"),
        (f"{GIVEN}// expect: [2, 4]\n{DOUBLE}", "where Tensor[(2), int32] is expected"),
        (f"{GIVEN}// expect: [[2f, 4f]]\n{DOUBLE}", "where Tensor[(1, 2), float32] is expected"),
        ("// tolerance: atol=5\n// expect: 100001\n100000", "found 100000 where 100001"),
        ("// expect: 1f\n0f / 0f", "found nanf"),
        ("// expect: Cons(1, Nil)\nCons(1, Cons(2, Nil))", "found Cons where Nil"),
        ("// expect: (1, 2)\n(1, 2, 3)", "a tuple of 3"),
        ("// expect: @main()\ndef @main() { 1 }", "unknown function @main"),
        (f"// expect-type: float32\n{DOUBLE}", "-float32\n+Tensor[(2), float32]"),
        (f"// expect-error: dtypes\n{ILL_TYPED}", "+line 3: dtypes"),
        (f"// expect-error: line 3: shapes\n{ILL_TYPED}", "the error differs"),
        (f"// expect-error: line 3:\n{ILL_TYPED}", "the error differs"),
    ],
)
def test_a_failure_shows_how_to_accept_it_and_that_works(golden, text, words):
    status, printed = golden(text)
    assert status == 1 and words in printed and "relay test --update 'a test.relay'" in printed
    assert FILE.read_text() == text
    assert golden(text, "--update") == (0, "updated a test.relay\n1 updated\n")
    assert golden(FILE.read_text()) == (0, "1 passed\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"// expect: 2\n{ILL_TYPED}", "a test.relay:3:5: add"),
        ("// expect-error: anything\n1", "there is no error"),
        (f"// expect-error: dtypes\n{DOUBLE}", "needs `// input: %x = VALUE`"),
        (f"// input: %x = absent.npy\n// expect-error: anywhere: absent\n{DOUBLE}", ":1:1: cannot read absent.npy"),
        (f"// input: %xx = 1\n// expect: 1\n{DOUBLE}", "did you mean %x?"),
        (f"// input: [1f, 2f]\n// expect: 1\n{DOUBLE}", "expected `%NAME = VALUE`"),
        (f"// passes: FoldConstants\n{PASSING}", "did you mean FoldConstant?"),
        (f"// tolerance: 0.1\n{PASSING}", "expected rtol=NUMBER"),
        (f"// tolerance: atol=nan\n{PASSING}", "expected rtol=NUMBER"),
        (GIVEN + DOUBLE, "nothing is expected"),
        (DOUBLE, "there are no tests here"),
        (f"// expect: 1\n{PASSING}", "already has `expect`"),
        (GIVEN + PASSING, "already has `input %x`"),
        (f"// expect: 1\n// case: one\n{PASSING}", "must follow a `// case:`"),
        (f"// case: one\n// expect: 1\n// case: one\n{PASSING}", "a name of its own"),
        (f"// expect-error: dtypes\n{PASSING}", "can expect nothing else"),
        ("// expect:\n(fn (%x: int32) { %x }, 1)", "has no literal"),
        ('// expect:\nones(shape=[5000], dtype="int8")', "has no literal"),
    ],
)
def test_failures_that_updating_cannot_mend(golden, text, words):
    status, printed = golden(text, "--update")
    assert status == 1 and words in printed and "--update" not in printed
    assert FILE.read_text() == text


@pytest.mark.parametrize(
    "comment",
    [
        *("// expct: 3", "// Expect: 3", "// expected: [1f]", "// expect 3", "// expect [1f, 2f]", "// expect = 3"),
        *("// expect : 3", "/// expect: 3", "# expect: 3", "// EXPECT: Cons(1, Nil)", "// expcet: (1, 2)"),
        *("// expect_type: int32", "// expect type: int32", "// expect-eror: no arm", "// expect-error no arm"),
        *("// expect-shape: (2)", "// inptu: %x = 1", "// input %x = 1", "// tolerence: rtol=1", "// cas: one"),
        *("// pass: FoldConstant", "// pases: FoldConstant, FuseOps", "// Expect error: no arm fits"),
    ],
)
def test_a_misspelt_directive_fails(golden, comment):
    status, printed = golden(f"{PASSING}  {comment}\n")
    assert status == 1 and "a test.relay:4:3: this is no directive" in printed


@pytest.mark.parametrize(
    "comment",
    [
        *("// Note: 3", "// TODO: more", "// We expect: nothing", "// Expected: the sum of each row", "// case 1"),
        *("// Input: %x is a batch", "// expect 3 rows here", "// inputs are small", "// output: [1, 1000]"),
        *("// Input shape: (1, 3)", "// ty=int32", "// https://example.org", "// | a | b |", "//", "// base: 10"),
        *("// input (NCHW)", "// passes through zero", "// expectation-maximisation", "// Edge case: 0"),
    ],
)
def test_an_ordinary_comment_is_no_directive(golden, comment):
    assert golden(f"{comment}\n{PASSING}") == (0, "1 passed\n")


def test_cases_share_and_override_settings(golden):
    cases = "// case: shared\n// expect: [2f, 4f]\n// case: own\n// input: %x = [0f, 0f]\n// expect: [2f, 4f]\n"
    status, printed = golden(GIVEN + cases + DOUBLE)
    assert status == 1 and "FAILED a test.relay, case own" in printed and printed.endswith("1 failed, 1 passed\n")


def test_tensor_files_lie_beside_the_test(tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    np.savez(tmp_path / "weights.npz", w=np.float32(3), unused=0)
    np.savez(tmp_path / "out.npz", out0=np.float32([3, 6]), out1=np.float32(3))
    (tmp_path / "files.rly").write_text(
        "// input: %x = x.npy\n// inputs: weights.npz\n// expect: out.npz\n"
        "def @main(%x: Tensor[(2), float32], %w: float32) { (%x * %w, %w) }"
    )
    assert main(["test", str(tmp_path)]) == 0
    np.save(tmp_path / "x.npy", np.float32([1, 5]))
    assert main(["test", str(tmp_path), "--update"]) == 1
    assert "[1] is 15f where 6f is expected" in capsys.readouterr().out


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_update_keeps_every_other_byte(golden, line_end, mark):
    def text(value, listing):
        lines = [
            f"{mark}// expect:{value}  // café\t",
            "// expect-type:   ( float32,float32 ) ",
            "// passes: FoldConstant",
            "\t// expect-text:" + "".join(f"{line_end}\t//| {line}" for line in listing),
            "def @main()   {  (1f + 1f,   0.30001f) }  ",
        ]
        return line_end.join(lines)

    FILE.touch(0o640)
    assert golden(text("1", ["old"]), "--update")[0] == 0
    listing = ["def @main() -> (float32, float32) {", "  (2f, 0.30001f)", "}"]
    assert FILE.read_bytes() == text(" (2f, 0.30001f)", listing).encode()
    assert FILE.stat().st_mode & 0o777 == 0o640 and os.listdir() == [FILE.name]


def test_update_follows_a_line_that_it_moves(golden):
    program = "def @main(%x: Option[int32]) {\n  match? %x { Some(%n) => %n }\n}\n"
    text = (
        f"// case: text\n// expect-text:\n// case: error\n// input: %x = None\n// expect-error: line 7: arm\n{program}"
    )
    assert golden(text, "--update")[0] == 0
    lines = FILE.read_text().split("\n")
    assert f"// expect-error: line {lines.index('  match? %x { Some(%n) => %n }') + 1}: arm" in lines


def test_update_wraps_a_long_value(golden):
    assert golden('// expect:\narange(0, 300, 1, dtype="int32")', "--update")[0] == 0
    assert max(map(len, FILE.read_text().split("\n"))) < 120 and "298, 299]" in FILE.read_text()


def test_a_listing_tells_large_constants_apart(golden):
    def program(order):
        return relay.IRModule.from_expr(relay.const(np.int32([*[0] * 200, *order, *[0] * 200]))).astext()

    assert golden("// expect-text:\n" + program([1, 2]), "--update")[0] == 0
    assert golden(FILE.read_text().replace(program([1, 2]), program([2, 1])))[0] == 1


def test_update_leaves_a_file_that_was_edited_meanwhile(golden, monkeypatch):
    def edit_and_run(*args, run_case=command.run_case):
        FILE.write_text("edited")
        return run_case(*args)

    monkeypatch.setattr(command, "run_case", edit_and_run)
    status, printed = golden("// expect: 1\n2", "--update")
    assert status == 1 and "changed while" in printed and FILE.read_text() == "edited"


def test_a_printer_that_loses_something_is_caught(golden, monkeypatch):
    monkeypatch.setattr(relay.IRModule, "astext", lambda _: DOUBLE.replace("+", "*"))
    status, printed = golden(PASSING)
    assert status == 1 and "@main changes when it is printed" in printed


def test_each_path_must_hold_a_test(golden, capsys):
    Path("empty").mkdir()
    assert golden(PASSING, "empty")[0] == 1
    assert golden(PASSING, "absent")[0] == 1
    Path("plain.relay").write_text(DOUBLE)
    assert main(["test", "."]) == 0
    assert capsys.readouterr().out == "1 passed, 1 with no expectation\n"


def test_the_manual_s_examples(golden):
    blocks = re.findall(r"```relay\n(.*?)```", (ROOT / "docs/golden-tests.md").read_text(encoding="utf-8"), re.DOTALL)
    assert blocks and all(parse_golden(block, FILE).has_expectations for block in blocks)
    assert [golden(block)[0] for block in blocks] == [0] * len(blocks)


def run_pytest(folder, ini):
    (folder / "pytest.ini").write_text(f"[pytest]\n{ini}")
    arguments = [sys.executable, "-m", "pytest", "-p", "relay.cli.golden.plugin", "-v"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_plugin_is_off_until_it_is_asked_for(tmp_path):
    (tmp_path / "wrong.relay").write_text("// expect: 1\n2")
    (tmp_path / "test_light.py").write_text(
        "import sys\ndef test_light():\n    assert not {'numpy', 'lark', 'relay.ir.nodes'} & sys.modules.keys()"
    )
    result = run_pytest(tmp_path, "")
    assert result.returncode == 0 and "1 passed" in result.stdout


def test_the_plugin_runs_the_named_folders(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "other.relay").write_text("// expect: 1\n2")
    assert "no golden tests in" in run_pytest(tmp_path, "relay_golden_paths = mine").stderr
    (tmp_path / "mine/sum.relay").write_text("// case: right\n// expect: 2\n// case: wrong\n// expect: 3\n1 + 1")
    printed = run_pytest(tmp_path, "relay_golden_paths = mine").stdout
    assert "sum.relay::right[cpu] PASSED" in printed and "1 failed, 1 passed" in printed
    assert "-3\n+2\nto accept this: relay test --update" in printed


def test_a_parameter_with_no_annotation_takes_the_type_of_its_input_or_of_a_flag(command):
    program = "def @main(%x) { nn.relu(%x) }"
    Path("given.relay").write_text(f"// input: %x = [1, -2]\n// expect: [1, 0]\n{program}")
    Path("typed.relay").write_text(f"// expect-type: Tensor[(2, 3), float32]\n{program}")
    assert command("test", "given.relay")[0] == command("test", "typed.relay", "--shape", "x=2,3")[0] == 0
    assert "cannot infer the type of %x" in command("test", "typed.relay")[1]


def test_capitals_in_a_suffix_hide_no_test(command):
    np.save("x.npy", np.int32(2))
    Path("x.npy").rename("X.NPY")
    Path("a.relay").write_text("// expect: 1\n1")
    Path("B.RELAY").write_text("// expect: 2\n1")
    Path("c.Rly").write_text("// input: %x = X.NPY\n// expect: X.NPY\nfn (%x: int32) { %x }")
    status, out, _ = command("test", ".")
    assert status == 1 and "FAILED B.RELAY" in out and out.endswith("1 failed, 2 passed\n")
