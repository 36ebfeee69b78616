"""No command replaces a file that the user still needs."""

import os
import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from support import ROOT

CHAIN = "def @main(%x: Tensor[(2), float32]) { %0 = %x + [1f, 2f]; %1 = %0 * 2f; -%1 }"


@pytest.fixture
def command(command):
    Path("m.relay").write_text(CHAIN)
    np.savez("w.npz", x=np.float32([1, 2]))
    return command


def list_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(command, *words, stdin=""):
    before = list_contents()
    status, _, err = command(*words, stdin=stdin)
    assert status == (1 if words[0] == "repl" else 2) and list_contents() == before, err
    return err


def link(make):
    def spell(name):
        make(name, other := f"link{Path(name).suffix}")
        return other

    return spell


def through_a_folder(name):
    os.symlink(".", "here")
    return f"here/{name}"


@pytest.mark.parametrize("spell", [str, os.path.abspath, link(os.symlink), link(os.link), through_a_folder])
@pytest.mark.parametrize(
    ("words", "read"),
    [
        ("run m.relay --inputs w.npz -o OUT", "w.npz"),
        ("cut m.relay --to 0 -o OUT", "m.relay"),
        ("reduce m.relay -o OUT -- true", "m.relay"),
        ("reduce m.relay -o OUT -- sh net", "net"),
        ("graph net -o OUT", "net"),
        ("print m.relay --no-metadata -o OUT", "m.relay"),
        ("print m.relay --plugin empty -o OUT", "empty"),
    ],
)
def test_a_file_that_was_read_is_kept_under_any_name(command, spell, words, read):
    Path("net").write_text(CHAIN)
    Path("empty").touch()
    assert "would be lost" in assert_refused(command, *words.replace("OUT", spell(read)).split())


@pytest.mark.parametrize("name", ["used.bin", "unused.bin"])
def test_the_external_data_of_a_model_is_kept(command, name):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    )
    model.graph.node[0].input[0] = "used.bin"
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.ones(2, "float32"), each) for each in ("used.bin", "unused.bin")
    )
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    assert "would be lost" in assert_refused(command, "run", "m.onnx", "--fill", "ones", "-o", name)


@pytest.mark.parametrize("name", ["out.xyz", "w.npz.bak", "other.tflite", ".", "..", "new/", ""])
@pytest.mark.parametrize("words", ["run", "print", "convert", "opt -p InferType", "cut --fill ones", "graph"])
def test_a_bad_name_is_refused_before_the_program_is_read(command, words, name):
    assert "absent" not in assert_refused(command, *words.split(), "absent.relay", "-o", name)


def test_a_link_does_not_change_the_format_of_a_file(command):
    os.symlink("w.npz", "out.relay")
    assert "is a link to w.npz" in assert_refused(command, "print", "m.relay", "-o", "out.relay")


def test_results_that_do_not_fit_the_format_are_refused_before_the_run(command):
    status, _, err = command("run", "-", "-o", "two.bin", stdin="(1, 1 / 0)")
    assert status == 1 and "two.bin: a .bin file holds one tensor" in err


def test_results_for_a_device(command):
    for name in "golden.bin", "golden.h":
        assert command("run", "-", "-o", name, stdin="[1i8, -2i8]")[0] == 0
    assert Path("golden.bin").read_bytes() == b"\x01\xfe"
    assert "static const int8_t golden_out0[2] = {\n    1, -2,\n};" in Path("golden.h").read_text()


@pytest.mark.parametrize("script", [":save w.npz", ":save m.onnx", ":load m.relay\n:save ./m.relay"])
def test_the_repl_saves_over_no_weights_and_no_loaded_program(command, script):
    assert_refused(command, "repl", stdin=script)


@pytest.mark.parametrize("first", ["let %a = 1", "def @a() { 1 }"])
def test_a_saved_session_is_loaded_and_saved_again(command, first):
    command("repl", stdin=f"{first}\n:save s.relay")
    assert command("repl", "s.relay", stdin="let %b = 2\n:save s.relay\n:save s.relay")[0] == 0
    assert command("repl", "s.relay", stdin="%b")[1].startswith("2 ")


def test_cut_replaces_only_tensors_that_it_saved_for_another_part(command):
    Path("w.json").write_text('{"labels": []}')
    Path("w.relay").write_text(CHAIN)
    assert "would replace w.npz" in assert_refused(command, "cut", "m.relay", "--fill", "ones", "-o", "w.relay")
    command("cut", "m.relay", "--fill", "ones", "-o", "part.relay")
    assert_refused(command, "cut", "part.relay", "--fill", "zeros", "-o", "part.json")


def test_a_dump_takes_the_place_of_the_last_and_of_nothing_else(command):
    dump = "run", "m.relay", "--fill", "ones", "--dump", "d"
    command(*dump)
    assert "would be lost" in assert_refused(command, *dump, "--input", "x=d/1.npy")
    np.save("d/mine.npy", 1)
    assert command("run", "-", "--dump", "d", stdin="%7 = -(1 + 1); %7")[0] == 0
    assert set(os.listdir("d")) == {"7.npy", "line1.add.npy", "index.json", "mine.npy"}
    np.save("d/1.npy", 1)
    assert "d/1.npy is not from the last dump" in assert_refused(command, *dump)


@pytest.mark.parametrize(
    "index", ['{"shards": 2}', "{}", '[{"file": "../w.npy", "line": 1, "operator": "", "layer": "", "type": ""}]']
)
def test_a_dump_does_not_trust_any_index(command, index):
    Path("d").mkdir()
    np.save("w.npy", 1)
    Path("d/index.json").write_text(index)
    assert "index.json is not from" in assert_refused(command, "run", "m.relay", "--fill", "ones", "--dump", "d")


GOLDEN = """\ufeff// tolerance: atol=0.1
def @main(%a: int32, %b: int32) { (
  // case: second
  // input: %a = 1
  // input: %b = 0
  // expect-error: division by zero
  7 / %b,
  8 / %a + 9) }
// case: first
// input: %a = 0
// input: %b = 1
// expect-error: line 8: division by zero
// case: neither
// input: %a = 1 // a remark
// input: %b = 1
// expect: (7,
//|  17)
"""


@pytest.mark.parametrize("words", ["print", "print --types", "print --no-metadata", "convert", "opt -p ToANormalForm"])
@pytest.mark.parametrize(
    "text", [GOLDEN, GOLDEN.replace("\n", "\r\n"), "fn () {\n\n  -(1 / 0) // expect-error: by zero\n}"], ids=range(3)
)
def test_a_golden_test_that_is_rewritten_in_place_is_the_same_test(command, words, text):
    Path("g.relay").write_bytes(text.encode())
    before = command("test", "g.relay")
    assert command(*words.split(), "g.relay", "-o", "./g.relay")[0] == 0
    after = Path("g.relay").read_text()
    assert before[0] == 0 and command("test", "g.relay") == before
    assert after.startswith("#[version") and "anywhere" not in after and after.count("//") == text.count("//")


def test_the_directives_of_an_unfinished_test_are_kept_too(command):
    Path("g.relay").write_text("// input: %x = 1\n// expct: 3\n[1, 2]")
    assert command("print", "g.relay", "-o", "g.relay")[0] == 0
    assert "// input: %x = 1\n// expct: 3\n" in Path("g.relay").read_text()


def test_no_command_writes_past_the_guard():
    writes = re.compile(r"""\.write_(text|bytes)\(|\bopen\(.*["'][wax]b?["']|\bnp\.save|shutil\.(copy|move)""")
    found = {path.name for path in (ROOT / "cli").rglob("*.py") if writes.search(path.read_text(encoding="utf-8"))}
    assert found == {"lsp.py", "streams.py"}  # These open standard streams.
