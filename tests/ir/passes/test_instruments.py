"""Watching passes: instruments, `relay opt`'s reports, and the name of a pass in an error."""

import io
import re

import pytest
from pass_checks import function, operators

import relay
from relay import transform
from relay.instrument import PassPrintingInstrument, PassTimingInstrument, pass_instrument

PIPELINE = transform.Sequential([transform.FoldConstant(), transform.SimplifyExpr()], name="both")
BODY = "%x * (3f - 2f)"


@pass_instrument
class Recorder:
    def __init__(self, refused=""):
        self.refused, self.events = refused, []

    def enter_pass_ctx(self):
        self.events.append("enter")

    def exit_pass_ctx(self):
        self.events.append("exit")

    def should_run(self, mod, info):
        return info.name != self.refused

    def run_before_pass(self, mod, info):
        self.events.append(f"<{info.name}")

    def run_after_pass(self, mod, info):
        self.events.append(f"{info.name}>")


@pytest.mark.parametrize(
    ("refused", "required", "events"),
    [
        ("", [], "<FoldConstant FoldConstant> <SimplifyExpr SimplifyExpr>"),
        ("FoldConstant", [], "<SimplifyExpr SimplifyExpr>"),
        ("FoldConstant", ["FoldConstant"], "<FoldConstant FoldConstant> <SimplifyExpr SimplifyExpr>"),
    ],
)
def test_an_instrument_sees_and_skips_passes(refused, required, events):
    module, recorder = function("%x: float32", BODY), Recorder(refused)
    with transform.PassContext(required_pass=required, instruments=[recorder]):
        result = PIPELINE(module)
    assert " ".join(recorder.events) == f"enter <both {events} both> exit"
    assert bool(operators(result["main"])) == ("FoldConstant" not in events)


def test_instruments_are_exited_when_a_later_one_cannot_enter():
    class Broken(Recorder):
        def enter_pass_ctx(self):
            raise OSError

    recorder = Recorder()
    with pytest.raises(OSError), transform.PassContext(opt_level=0, instruments=[recorder, Broken()]):
        pass
    assert recorder.events == ["enter", "exit"] and transform.PassContext.current().opt_level == 2
    with pytest.raises(relay.RelayError, match="an instance"):
        transform.PassContext(instruments=[Recorder])


def test_timing_and_printing():
    module, timing, log = function("%x: float32", BODY), PassTimingInstrument(), io.StringIO()
    with transform.PassContext(instruments=[timing, PassPrintingInstrument(["SimplifyExpr"], [], log)]):
        PIPELINE(module)
        assert re.findall(r"[0-9] ms  (.*)", timing.render()) == ["both", "  FoldConstant", "  SimplifyExpr"]
    assert log.getvalue().startswith("// before SimplifyExpr\n") and "multiply(%x, 1f)" in log.getvalue()


@transform.module_pass(opt_level=0)
def SpoilModule(mod, ctx):
    mod["main"] = relay.Function(mod["main"].params, mod["main"].body + relay.const(1, "int8"))
    return mod


@transform.function_pass(opt_level=0)
def SpoilFunction(func, mod, ctx):
    return relay.Function(func.params, func.body + relay.const(1, "int8"))


@pytest.mark.parametrize(
    ("spoil", "blamed"), [(SpoilModule, "after the pass SpoilModule"), (SpoilFunction, "in the pass SpoilFunction")]
)
def test_an_error_names_the_pass_that_caused_it(spoil, blamed):
    with pytest.raises(relay.RelayTypeError, match=rf"int8.* \({blamed}\)$"):
        transform.Sequential([PIPELINE, transform.Sequential([spoil]), PIPELINE])(function("%x: float32", BODY))


def test_no_pass_is_blamed_for_a_program_that_was_wrong_before():
    with pytest.raises(relay.RelayTypeError) as caught:
        PIPELINE(relay.parse("1 + 1f"))
    assert "pass" not in str(caught.value)


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "in.relay").write_text(f"def @main(%x: float32) {{ {BODY} }}")
    return str(path)


def test_opt_reports_on_standard_error(program, command):
    status, out, err = command("opt", program, "-p", "FoldConstant,SimplifyExpr", "--print-after-all", "--time")
    assert status == 0 and not operators(relay.parse(out)["main"]) and "multiply(%x, 1f)" in err
    assert re.findall(r"// after (.*)", err) == re.findall(r"[0-9] ms  (.*)", err) == ["FoldConstant", "SimplifyExpr"]


def test_opt_names_a_last_pass_that_leaves_an_error(program, command):
    status, _, err = command("opt", program, "-p", "FoldConstant,SpoilModule")
    assert status == 1 and "after the pass SpoilModule" in err


def test_opt_takes_options_and_writes_by_suffix(program, command, tmp_path):
    assert command("opt", program, "-p", "FuseOps(fuse_opt_level=0)", "-o", output := tmp_path / "out.json")[0] == 0
    assert output.read_text().startswith("{") and relay.load(output).astext().count("Primitive=1") == 2


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("ConvertLayout", "it needs desired_layouts"),
        ("FuseOps(level=1)", "unexpected keyword argument 'level'"),
        ("FuseOps(print(1))", "literal options"),
        ("CombineParallelDense('2')", "cannot take '2' as min_num_branches"),
        ("RemoveUnusedFunctions([1])", "cannot take [1] as entry_functions"),
    ],
)
def test_opt_refuses_bad_options(program, command, passes, message):
    status, _, err = command("opt", program, "-p", passes)
    assert status == 2 and message in err
