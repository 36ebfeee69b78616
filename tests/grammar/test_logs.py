"""Programs among the other lines of a compiler's log."""

from textwrap import indent

import numpy as np
import pytest

import relay
from relay.grammar.logs.dumps import find_dumps, without_prefixes
from relay.grammar.logs.reader import parse_log

MAIN = "def @main(%x: Tensor[(2), float32]) {\n  %0 = exp(%x);\n  OP(%0)\n}\n"
LOG = f"""[04:34:58] src/relay/ir/function.cc:143: PrintIR(it's (first):
#[version = "0.0.5"]
{MAIN.replace("OP", "abs")}
/* For debugging purposes the metadata section has been omitted. */
INFO:root:{MAIN.replace("OP", "tanh")}
{MAIN.replace("OP", "sqrt")}After Running Pass: InferType, required passes: [
@fused = primfn(p0: handle) -> () {{
  let cse_var_1: int32 = (ax0*3)
}}
expr: free_var %x: Tensor[(2), float32];
%0 = exp(%x) /* ty=Tensor[(2), float32] */;
sign(%0)
    fn (%x: Tensor[(2), float32]) {{
      %0 = exp(%x); floor(%0)
    }} /* ty=fn (Tensor[(2), float32]) -> Tensor[(2), float32] */
Done in 3 s
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("nth", "last"), [*enumerate(["abs", "tanh", "sqrt", "sign", "floor"], 1), (-2, "sign")])
def test_each_dump_is_read_alone(nth, last, ending):
    module = parse_log(LOG.replace("\n", ending), "build.log", nth)
    assert relay.structural_equal(module, relay.parse(MAIN.replace("OP", last)))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "prefix",
    [
        "2025-03-01T12:00:{0:02}.1234567Z ",
        "build\tRun tests\t12:00:{0:02} ",
        "2025-03-01 12:00:{0:02},123 - tvm - DEBUG - ",
        "INFO:compiler:",
        "[{0:4}.5] ",
        "#12 {0}.345 ",
        "worker_1  | ",
    ],
)
def test_a_log_with_a_prefix_on_every_line(prefix, ending):
    log = ending.join(prefix.format(number) + line for number, line in enumerate(LOG.split("\n")))
    for nth, last in enumerate(["abs", "tanh", "sqrt", "sign", "floor"], 1):
        assert relay.structural_equal(parse_log(log, "log", nth), relay.parse(MAIN.replace("OP", last)))
    with pytest.raises(relay.RelayError, match=f"^log:11:{len(prefix.format(10)) + 8}: unknown variable %7"):
        parse_log(log.replace("tanh(%0", "tanh(%7"), "log", 2)


def test_each_dump_may_have_its_own_prefix():
    module = relay.parse("type T { A, B }\ndef @f() { A }")
    module["main"] = relay.const(np.arange(6.0))
    log = indent("".join(indent(module.astext(), tag) for tag in ("", "INFO:a: ", "DEBUG:b: ", "")), "12:00:01 ")
    assert [relay.structural_equal(parse_log(log, "log", nth), module) for nth in (1, 2, 3, 4)] == [True] * 4
    with pytest.raises(relay.RelayError, match="a log with 4 dumps"):
        parse_log(log, "log")


@pytest.mark.parametrize("lead", ["// ", "# ", "let %f: _ = ", "Some("])
def test_lines_of_a_program_that_start_alike_have_no_prefix(lead):
    text = f"{lead}fn (%x: int8) {{ %x }}\n" * 3
    assert without_prefixes(text) == text


def test_a_whole_log_is_refused_with_its_dumps():
    with pytest.raises(
        relay.RelayError, match=r"build.log .* 5 dumps of Relay, at lines 2, 9, 14, 22 and 25; .*--nth N"
    ):
        parse_log(LOG, "build.log")
    with pytest.raises(relay.RelayError, match=r"1 dump of Relay, at line 2; read it with --nth 1"):
        parse_log(f"Before:\n{MAIN}", "build.log")
    with pytest.raises(
        relay.RelayError, match=r"defined twice; if this is a log, it has 40 dumps .* \.\.\., 153 and 157"
    ):
        parse_log(MAIN * 40, "build.log")


@pytest.mark.parametrize("nth", [0, 6, -6])
def test_a_dump_that_is_not_there(nth):
    with pytest.raises(relay.RelayError, match=f"no dump {nth} in build.log, which has 5 dumps"):
        parse_log(LOG, "build.log", nth)


def test_errors_have_the_lines_and_columns_of_the_log():
    with pytest.raises(relay.RelayError, match=r"^build.log:11:8: unknown variable %7"):
        parse_log(LOG.replace("tanh(%0", "tanh(%7"), "build.log", 2)
    with pytest.raises(relay.RelayError, match=r"^build.log:2:17: "):
        parse_log("a line\nINFO: def @main(3) { 1 }", "build.log", 1)


def test_a_slip_in_a_program_is_not_taken_for_a_log():
    with pytest.raises(relay.RelayError, match=r"^a.relay:2:6: expected") as caught:
        parse_log("def @f() { 1 }\ndeff @g() { 2 }\ndef @main() { 3 }", "a.relay")
    assert "--nth" not in str(caught.value)


def test_a_dump_keeps_its_definitions_and_its_metadata():
    module = relay.parse("type T { A, B }\nextern type E\ndef @f() { A }")
    module["main"] = relay.const(np.arange(6.0))
    log = f"one }}\n{module.astext()}two {{\n{module.astext()}{module.astext()}"
    assert [relay.structural_equal(parse_log(log, "log", nth), module) for nth in (1, 2, 3)] == [True] * 3


def test_a_dump_that_was_cut_short_leaves_the_next_whole():
    log = f"{MAIN[:50]}\nkilled\n{MAIN.replace('OP', 'abs')}"
    assert [dump.line for dump in find_dumps(log)] == [1, 4]
    assert parse_log(log, "log", 2)["main"].body.op.name == "abs"


def test_a_variable_that_tvm_binds_in_two_functions_keeps_its_type():
    module = relay.parse("def @_tmp(%x: int8) { %x }\ndef @main(%x-malformed-ir) { %x }")
    assert relay.structural_equal(module, relay.parse("def @_tmp(%x: int8) { %x }\ndef @main(%x: int8) { %x }"))


def test_functions_that_were_printed_one_after_another():
    with pytest.raises(relay.RelayError, match="it has 2 dumps of Relay, at lines 1 and 4"):
        parse_log("fn (%x: int32) {\n  %x\n}\n" * 2, "build.log")


def test_a_log_in_utf16_is_not_said_to_be_empty():
    with pytest.raises(relay.RelayError, match="save it as UTF-8"):
        parse_log(LOG.encode("utf-16"), "build.log", 1)
