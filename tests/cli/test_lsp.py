"""`relay lsp`, through the protocol and in Neovim."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import relay
from relay.grammar.text import sections

pytest.importorskip("pygls")

URI = "file:///model.relay"
TEXT = """type Pair[A] { Both(A, A), Neither }

def @first[A](%pair: Pair[A], %or: A) -> A {
  match (%pair) { Both(%x, _) => %x, Neither => %or }
}

def @main(%x: Tensor[(1, 3, 8, 8), float32], %w) {
  %0 = nn.conv2d(%x, %w, channels=4, kernel_size=[3, 3]);
  /* 😀 */ %1 = split(%0, indices_or_sections=2, axis=1);
  let %y = @first(Both(%1.0, %1.1), %1.0);
  %2 = fn (%x: int32) { @length(Cons(%x, Nil)) };
  %3 = sum(%y) /* ty=float32 span=total:0:0 */;
  (%3, %2(1))
}
"""


class Editor:
    """A client with one file open. A place is given as a piece of the text with `|` for the cursor."""

    def __init__(self):
        command = [sys.executable, "-m", "relay.cli", "lsp"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.numbers = count(1)
        self.capabilities = self.request("initialize", capabilities={}, processId=None, rootUri=None)["capabilities"]
        self.send("initialized")

    def send(self, method, id=None, **params):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def receive(self, is_wanted):
        while True:
            headers = dict(line.split(b": ") for line in iter(lambda: self.process.stdout.readline().strip(), b""))
            message = json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))
            assert "error" not in message and message.get("method") != "window/showMessage", message
            if is_wanted(message):
                return message

    def request(self, method, **params):
        self.send(method, number := next(self.numbers), **params)
        return self.receive(lambda message: message.get("id") == number)["result"]

    def open(self, text):
        self.text, self.version = text, next(self.numbers)
        item = {"uri": URI, "languageId": "relay", "version": self.version, "text": text}
        self.send("textDocument/didOpen", textDocument=item)
        return self.errors()

    def replace(self, old, new):
        start = self.text.index(old)
        change = {"range": {"start": self.position(start), "end": self.position(start + len(old))}, "text": new}
        self.text, self.version = self.text.replace(old, new, 1), next(self.numbers)
        self.send("textDocument/didChange", textDocument={"uri": URI, "version": self.version}, contentChanges=[change])

    def errors(self):
        published = self.receive(lambda message: message.get("params", {}).get("version") == self.version)
        return [(self.marked(each["range"]), each["message"]) for each in published["params"]["diagnostics"]]

    def position(self, offset):
        *lines, last = self.text[:offset].split("\n")
        return {"line": len(lines), "character": len(last.encode("utf-16-le")) // 2}

    def marked(self, range):
        """The line's number, from 1, and the text of a range within one line."""
        start, end = range["start"], range["end"]
        line = self.text.split("\n")[start["line"]].encode("utf-16-le")
        return start["line"] + 1, line[2 * start["character"] : 2 * end["character"]].decode("utf-16-le")

    def ask(self, what, place=None, **params):
        if place:
            params["position"] = self.position(self.text.index(place.replace("|", "")) + place.index("|"))
        return self.request(f"textDocument/{what}", textDocument={"uri": URI}, **params)

    def hover(self, place):
        found = self.ask("hover", place)
        return found and found["contents"]["value"]

    def completions(self, place):
        return [item["label"] for item in self.ask("completion", place)]


@pytest.fixture(scope="module")
def started():
    editor = Editor()
    yield editor
    editor.request("shutdown")
    editor.send("exit")
    with editor.process:
        assert editor.process.wait(60) == 0


@pytest.fixture
def editor(started):
    assert started.open(TEXT) == []
    return started


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_errors_come_and_go_as_one_types(editor, ending):
    editor.open(TEXT.replace("\n", ending))
    editor.replace("split(%0", "split(%9")
    editor.replace("=> %or", "=> %or %or")
    editor.replace("channels=4", "chanels=4")
    places, messages = zip(*editor.errors())
    assert places == ((4, "%or"), (8, "nn.conv2d(%x, %w, chanels=4, kernel_size=[3, 3])"), (9, "%9"))
    assert "did you mean channels?" in messages[1] and "unknown variable %9" in messages[2]
    for new, old in [("%9", "%0"), ("%or %or", "%or"), ("chanels", "channels")]:
        editor.replace(new, old)
    assert editor.errors() == []


@pytest.mark.parametrize(
    ("place", "shown"),
    [
        ("split(%|0", "%0: Tensor[(1, 4, 6, 6), float32]"),
        ("%x, |%w,", "%w: Tensor[(4, 3, 3, 3), float32]"),
        ("sum(%y|)", "%y: Tensor[(1, 2, 6, 6), float32]"),
        ("Cons(%|x", "%x: int32"),
        ("(%|3,", "%3: float32  // layer 'total'"),
        ("= @fi|rst", "@first: fn [A](Pair[A], A) -> A"),
        ("@len|gth", "@length: fn [A](List[A]) -> int32"),
        ("nn.co|nv2d", "`nn.conv2d(data, weight)`"),
        ("ax|is=1", "`axis` of `split` takes an integer, and is `0` by default."),
        ("(Bo|th(%1", "type Pair[A] {\n  Both(A, A),"),
    ],
)
def test_hover(editor, place, shown):
    assert shown in editor.hover(place)


def test_hover_answers_from_the_last_good_check(editor):
    assert editor.hover("ma|tch") is None
    editor.replace("  %0 = nn.conv2d(%x, ", "\n\n  %0 = nn.conv2d(%x %x, ")
    assert len(editor.errors()) == 1
    assert re.search(r"%y: Tensor\[\(1, 2, 6, 6\).*last check", editor.hover("sum(%|y"), re.DOTALL)
    assert "Tensor[(4, 3, 3, 3), float32]" in editor.hover("%x, %|w,")
    assert "`nn.conv2d(data, weight)`" in editor.hover("nn.co|nv2d")


def test_definitions_and_references_follow_scope(editor):
    def definition(place):
        return editor.marked(editor.ask("definition", place)["range"])

    def references(place, *, declaration=True):
        found = editor.ask("references", place, context={"includeDeclaration": declaration})
        return [editor.marked(each["range"]) for each in found]

    assert [definition(each) for each in ("=> %|x", "conv2d(%|x", "Cons(%|x")] == [(4, "%x"), (7, "%x"), (11, "%x")]
    assert definition("%|1.1") == (9, "%1") and definition("= @|first") == (3, "@first")
    assert definition("Neith|er =>") == (1, "Neither") and definition(": Pa|ir") == (1, "Pair")
    assert definition("-> |A") == (3, "A")
    assert references("%|1.1") == [(9, "%1"), *[(10, "%1")] * 3]
    assert references("main(%|x", declaration=False) == [(8, "%x")]
    assert references("{ Bo|th(A") == [(1, "Both"), (4, "Both"), (10, "Both")]
    assert editor.ask("definition", "s|um") is None and references("ma|tch") == []
    found = editor.ask("definition", "@len|gth")
    lines = Path(found["uri"].removeprefix("file://")).read_text().split("\n")
    assert lines[found["range"]["start"]["line"]].startswith("def @length")


def test_outline(editor):
    found = {each["name"]: [child["name"] for child in each["children"]] for each in editor.ask("documentSymbol")}
    assert found == {"Pair": ["Both", "Neither"], "@first": ["%pair", "%or", "%x"], "@main": ["%x", "%w", "%y", "%x"]}


def test_inlay_hints_give_the_types_that_the_text_does_not(editor):
    editor.replace("  (%3,", "  %4 = shape_of(%y);\n  (%3,")
    hints = editor.ask("inlayHint", range={"start": {"line": 6, "character": 0}, "end": {"line": 99, "character": 0}})
    assert [(each["position"]["line"] + 1, each["position"]["character"], each["label"][:26]) for each in hints] == [
        (7, 47, ": Tensor[(4, 3, 3, 3), flo"),
        (7, 48, " -> (float32, int32)"),
        (8, 4, ": Tensor[(1, 4, 6, 6), flo"),
        (9, 13, ": (Tensor[(1, 2, 6, 6), fl"),
        (10, 8, ": Tensor[(1, 2, 6, 6), flo"),
        (11, 4, ": fn (int32) -> int32"),
        (11, 21, " -> int32"),
        (13, 4, ": Tensor[(4), int32]"),
    ]


def test_completion_in_a_line_that_is_half_written(editor):
    editor.replace("  (%3,", "  %4 = nn.rel\n  %5 = sum(%y, axis=1, \n  %6 = add(%\n  %7 = @\n  (%3,")
    (item,) = [each for each in editor.ask("completion", "nn.rel|\n") if each["label"] == "nn.relu"]
    assert editor.marked(item["textEdit"]["range"]) == (13, "nn.rel")
    assert "`nn.relu(data)`" in editor.request("completionItem/resolve", **item)["documentation"]["value"]
    assert editor.completions("axis=1, |\n") == ["keepdims=", "exclude="]
    assert {"%x", "%w", "%y", "%0", "%3"} <= set(names := editor.completions("add(%|")) and "%pair" not in names
    assert {"@first", "@map"} <= set(editor.completions("= @|\n"))
    assert editor.completions("ty=fl|oat32") == []


@pytest.mark.parametrize(
    "text", ["", "\0\ufeff}", "/* open", "def @f(", '{"root": 1}', "1\n#[metadata]\n{", "(" * 3000]
)
def test_any_text_and_any_place_get_an_answer(editor, text):
    assert bool(editor.open(text)) == (text not in ("", '{"root": 1}'))
    far = {"line": 70, "character": 70}
    for position in ({"line": 0, "character": 0}, {"line": 0, "character": 70}, far):
        assert editor.ask("hover", position=position) is None and editor.ask("definition", position=position) is None
        assert isinstance(editor.ask("completion", position=position), list)
    assert editor.ask("inlayHint", range={"start": far, "end": far}) == []


def with_weights():
    return relay.IRModule.from_expr(relay.var("x", shape=(3,)) + relay.const(np.ones((2, 3), "float32"))).astext()


def test_the_metadata_can_be_edited(editor):
    assert editor.open(with_weights()) == []
    editor.replace('"root"', '"toor"')
    assert ['"root" and "nodes"' in message for _, message in editor.errors()] == [True]
    editor.replace('"toor"', '"root"')
    assert editor.errors() == [] and "Tensor[(2, 3), float32]" in editor.hover("me|ta[relay")


def test_the_metadata_is_decoded_once(monkeypatch):
    from lsprotocol import types as lsp
    from pygls.workspace import PositionCodec

    from relay.cli.lsp.document import Document

    document = Document(URI, text := with_weights(), 0, PositionCodec())
    assert not document.analysis.errors
    monkeypatch.delattr(sections, "read_node_graph")
    document.edit(lsp.TextDocumentContentChangePartial(document.range(at := text.index("(3)") + 1, at + 1), "4"))
    assert "(4) and (2, 3)" in document.analysis.errors[0].message
    document.edit(lsp.TextDocumentContentChangeWholeDocument(f"\n{text}"))
    assert not document.analysis.errors


def test_without_the_extra_the_error_says_what_to_install():
    script = "import sys; sys.modules['lsprotocol'] = None; from relay.cli.main import main; sys.exit(main(['lsp']))"
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 1 and "pip install 'relay-ir[lsp]'" in finished.stderr


IN_NEOVIM = """
local function wait_for_errors(n) assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == n end)) end
vim.cmd.edit("model.relay")
wait_for_errors(1)
local error = vim.diagnostic.get(0)[1]
vim.api.nvim_buf_set_text(0, error.lnum, error.col, error.end_lnum, error.end_col, { "%0" })
wait_for_errors(0)
vim.api.nvim_win_set_cursor(0, { error.lnum + 1, error.col })
vim.lsp.buf.definition()
assert(vim.wait(60000, function() return vim.fn.line(".") ~= error.lnum + 1 end))
vim.lsp.buf.hover()
assert(vim.wait(60000, function() return vim.b.lsp_floating_preview and #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end))
local hover = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview), 0, -1, true)
io.write(vim.json.encode({ error.message, vim.fn.line("."), table.concat(hover) }))
"""


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim is not installed")
def test_neovim_with_the_lines_of_the_manual(tmp_path):
    (settings,) = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "test.lua").write_text(settings + IN_NEOVIM)
    (tmp_path / "model.relay").write_text(TEXT.replace("split(%0", "split(%9"), encoding="utf-8")
    (tmp_path / "relay").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m relay.cli "$@"\n')
    (tmp_path / "relay").chmod(0o755)
    settings = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "XDG_STATE_HOME": str(tmp_path)}
    command = ["nvim", "--clean", "--headless", "-n", "-l", "test.lua"]
    finished = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=200)
    assert finished.returncode == 0, finished.stderr
    message, line, hover = json.loads(finished.stdout)
    assert "unknown variable %9" in message and line == 8 and "%0: Tensor[(1, 4, 6, 6), float32]" in hover


def converse(*messages, options=()):
    """The exit status of a server that gets these messages, and all that it sends."""
    bodies = (each if isinstance(each, bytes) else json.dumps({"jsonrpc": "2.0"} | each).encode() for each in messages)
    sent = b"".join(b"Content-Length: %d\r\n\r\n%b" % (len(body), body) for body in bodies)
    done = subprocess.run([sys.executable, "-m", "relay.cli", "lsp", *options], input=sent, capture_output=True)
    assert b"Traceback" not in done.stderr and done.stdout.startswith(b"Content-Length")
    return done.returncode, [json.loads(body) for body in re.split(rb"Content-Length.*\n.*\n\r\n", done.stdout)[1:]]


def initialize(id, **capabilities):
    return {"id": id, "method": "initialize", "params": {"capabilities": capabilities}}


def opening(text):
    item = {"uri": URI, "languageId": "relay", "version": 1, "text": text}
    return {"method": "textDocument/didOpen", "params": {"textDocument": item}}


def hovering(id, character=0):
    place = {"textDocument": {"uri": URI}, "position": {"line": 0, "character": character}}
    return {"id": id, "method": "textDocument/hover", "params": place}


def test_every_request_is_answered_at_each_stage_of_the_life_cycle():
    status, sent = converse(
        *(hovering(1), opening("%early"), initialize(2), initialize(3), hovering(4)),
        *({"id": 5, "method": "textDocument/hover", "params": {}}, {"id": 6, "method": "no/such"}, b"{", b"[]"),
        *({"id": 7, "method": "shutdown"}, hovering(8), opening("%late"), {"method": "exit"}),
    )
    codes = [(each["id"], each.get("error", {}).get("code")) for each in sent]
    assert codes[:4] == [(1, -32002), (2, None), (3, -32600), (4, None)]
    assert codes[4:] == [(5, -32602), (6, -32601), (None, -32700), (None, -32600), (7, None), (8, -32600)]
    assert status == 0


def test_an_exit_without_a_shutdown_is_a_failure_and_a_plugin_may_print(tmp_path):
    (tmp_path / "noisy.py").write_text("print('loaded')")
    assert converse(initialize(1), {"method": "exit"}, options=["--plugin", tmp_path / "noisy.py"])[0] == 1


@pytest.mark.parametrize(("encoding", "codec", "unit"), [("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2)])
def test_columns_count_a_byte_order_mark_as_the_editor_does(encoding, codec, unit):
    text = '\ufeff#[version = "0.0.5"] /* é😀 */ fn (%x: int8) { (%x, %y) }'
    x, y = (len(text[: text.rindex(name)].encode(codec)) // unit for name in ("%x", "%y"))
    _, (_, errors, hover) = converse(
        initialize(1, general={"positionEncodings": [encoding]}), opening(text), hovering(2, x)
    )
    assert [each["range"]["start"]["character"] for each in errors["params"]["diagnostics"]] == [y]
    assert hover["result"]["range"]["start"]["character"] == x and "int8" in hover["result"]["contents"]["value"]
