"""The REPL through a pseudo-terminal. Every step waits for output, never for time to pass."""

import os
import re
import sys

import pexpect
import pytest
from support import spawn

# prompt-toolkit turns bracketed paste on when it starts to read keys, and off when it has a line.
READING, HAS_READ = "\x1b[?2004h", "\x1b[?2004l"
COLOUR = re.compile(r"\x1b\[[\d;]*\b3[1-6][;m]")


class Terminal:
    def __init__(self, home, **environment):
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        own = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "XDG_STATE_HOME": str(home), **environment}
        arguments = ["-m", "relay.cli", "repl"]
        self.child = spawn(arguments, cwd=home, env=inherited | own)
        self.child.expect_exact(READING)

    def type(self, keys, until):
        self.child.send(keys)
        self.child.expect_exact(until)

    def answer(self):
        """What is printed before the next prompt, without its colours."""
        self.child.expect_exact(READING)
        self.raw = self.child.before
        return re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\r", "", self.raw).strip()

    def enter(self, keys):
        self.type(keys + "\r", until=HAS_READ)
        return self.answer()

    def leave(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        return self.child.wait()


@pytest.fixture
def terminal(tmp_path):
    opened = []

    def start(**environment):
        opened.append(Terminal(tmp_path, **environment))
        return opened[-1]

    yield start
    for each in opened:
        each.child.close(force=True)


def test_editing(terminal):
    repl = terminal()
    assert repl.enter("let %weight = [-1f, 2f]") == "let %weight: Tensor[(2), float32] = [-1f, 2f];"
    assert COLOUR.search(repl.raw)
    repl.type("def @f(%n: int32) {\r", until="...>")
    assert repl.enter("%n + 1\r}") == "@f: fn (int32) -> int32"
    repl.type("nn.leaky_r\t", until="elu")
    repl.type("(%we\t", until="ight")
    repl.type(", alp\t", until="ha")
    assert repl.enter("0.5f)") == "[-0.5f, 2f] /* ty=Tensor[(2), float32] */"
    assert "unknown function @g" in repl.enter("@g(1)")
    assert repl.enter("@f(1) +\x1b\r2") == "4 /* ty=int32 */"
    pasted = "def @a() { @b() }\n\n// the callee\ndef @b() { 7 }\n@a()\n:type @a"
    assert repl.enter(f"\x1b[200~{pasted}\x1b[201~").endswith("7 /* ty=int32 */\nfn () -> int32")
    assert repl.leave(":quit\r") == 0


def test_interrupting(terminal):
    repl = terminal()
    repl.enter("def @forever(%n: int32) -> int32 { @forever(%n + 1) }")
    repl.enter("let %x = 1")
    repl.type("let %x = (2\r", until="...>")
    repl.type("\x03", until=READING)
    # The first line's value shows that the terminal has left raw mode, so that Ctrl-C is a signal.
    repl.type("111 * 111\x1b\rlet %x = 3; let %y = @forever(0)\r", until="12321")
    repl.child.sendintr()
    assert repl.answer().endswith("interrupted")
    assert repl.enter("%x") == "1 /* ty=int32 */"
    assert repl.enter(":type @forever") == "fn (int32) -> int32"
    assert repl.leave("\x04") == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only there does XDG_STATE_HOME move the history")
def test_history_outlives_a_session_that_has_no_colour(terminal):
    first = terminal(NO_COLOR="1")
    assert first.enter("1200 + 34") == "1234 /* ty=int32 */" and not COLOUR.search(first.raw)
    first.leave("\x04")
    second = terminal()
    second.child.expect_exact("relay>")
    # The history loads in the background, and a search shows a match whenever that has happened.
    second.type("\x121200", until="34")
    second.type("\r", until="relay>")
    assert second.enter("") == "1234 /* ty=int32 */"
