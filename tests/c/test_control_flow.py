"""Branches, loops, calls and state in stand-alone C, and what it refuses."""

import numpy as np
import pytest
from support import assert_close, run

import relay

X = np.float32([1, -2, 3])
PROGRAMS = {
    "branch": ("if (%n > 2) { (%x * %x, %n) } else { (-%x, %n + 1) }", ""),
    "nested branches": ("%0 = exp(%x); if (%n > 0) { if (%n > 3) { %0 + %x } else { %0 } } else { %x } + %0", ""),
    "loop": (
        "@grow(%n, %x) + %x",
        "def @grow(%n: int32, %x: VECTOR) -> VECTOR { if (%n <= 0) { %x } else { @grow(%n - 1, %x * 2f + 1f) } }",
    ),
    "arguments that trade places": (
        "@fib(%n, %x, -%x * 3f)",
        "def @fib(%n: int32, %a: VECTOR, %b: VECTOR) -> VECTOR { if (%n <= 0) { %a } else { @fib(%n - 1, %b, %a) } }",
    ),
    "a loop that reads its neighbours": (
        "@turn(%n, %x)",
        """def @turn(%n: int32, %x: VECTOR) -> VECTOR {
             if (%n <= 0) { %x } else { @turn(%n - 1, reverse(%x, axis=0) + %x * 2f) }
           }""",
    ),
    "mutual recursion": (
        "@even(%n, %x)",
        """def @even(%n: int32, %x: VECTOR) -> VECTOR { if (%n <= 0) { %x } else { @odd(%n - 1, %x + 1f) } }
           def @odd(%n: int32, %x: VECTOR) -> VECTOR { if (%n <= 0) { -%x } else { @even(%n - 1, %x * 2f) } }""",
    ),
    "nested local loops": (
        """%step = tanh(%x);
           let %outer = fn (%i: int32, %sum: VECTOR) -> VECTOR {
             let %inner = fn (%j: int32, %part: VECTOR) -> VECTOR {
               if (%j < %i) { %inner(%j + 1, %part + %step) } else { %part }
             };
             if (%i < %n) { %outer(%i + 1, %inner(0, %sum) * 0.5f) } else { %sum }
           };
           %outer(0, %x)""",
        "",
    ),
    "a generic function": ("(@twice(%x).1, @twice(%n).0)", "def @twice[A](%a: A) { (%a, %a) }"),
    "a result that stands twice, and an input": ("%0 = %x + 1f; (%0, (%x, %0), 2)", ""),
    "dropout of a constant": ("nn.dropout([1f, 2f, 3f]).0", ""),
}


def write_program(body, others=""):
    return f"{others}\ndef @main(%x: VECTOR, %n: int32) {{\n{body}\n}}".replace("VECTOR", "Tensor[(3), float32]")


@pytest.mark.parametrize("name", PROGRAMS)
def test_c_computes_what_the_interpreter_does(name):
    module = relay.parse(write_program(*PROGRAMS[name]))
    ours, reference = (relay.create_executor(mod=module, target=target).evaluate() for target in ("c", "cpu"))
    for n in (0, 1, 2, 5):
        assert_close(ours(X, n), reference(X, n))


def test_a_bad_index_or_divisor_is_a_located_error():
    with pytest.raises(relay.RelayError, match=r"(?s)test.relay:3:\d+: .*division by zero"):
        run(write_program("7 / %n"), X, 0, target="c")
    with pytest.raises(relay.RelayError, match=r"(?s)test.relay:3:\d+: .*out of range"):
        run(write_program("gather(%x, expand_dims(%n, axis=0), axis=0)"), X, 3, target="c")


def test_a_loop_that_does_not_end_meets_the_time_limit(monkeypatch):
    monkeypatch.setattr(relay.limits, "run_seconds", 1)
    spin = "def @spin(%n: int32) -> int32 { if (%n == 1) { %n } else { @spin(%n + 2) } }"
    with pytest.raises(relay.RelayError, match="run_seconds"):
        run(write_program("@spin(%n)", spin), X, 0, target="c")


def test_all_that_is_refused_is_in_one_error():
    depth = "def @depth(%n: int32) -> int32 { if (%n <= 0) { 0 } else { @depth(%n - 1) + 1 } }"
    body = """%0 = argwhere(%x);
              %1 = ref_read(ref(%x));
              %2 = random.draw_normal_like(%x);
              (%0, %1, %2, @depth(%n))"""
    with pytest.raises(relay.RelayError) as caught:
        run(write_program(body, depth), X, 1, target="c")
    message = str(caught.value)
    for line, reason in (3, "depends on data"), (4, "no references"), (5, "random numbers"), (1, "only tail calls"):
        assert any(each.startswith(f"test.relay:{line}:") and reason in each for each in message.splitlines()), message


def test_each_shape_of_a_call_is_compiled_for():
    main = relay.create_executor(mod=relay.parse("def @main(%x: Tensor[(?), int32]) { %x * 2 }"), target="c").evaluate()
    for size in (2, 5, 0, 2):
        assert main(np.arange(size, dtype="int32")).numpy().tolist() == list(range(0, 2 * size, 2))
