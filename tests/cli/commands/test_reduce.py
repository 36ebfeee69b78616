import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from support import CORPUS, needs_corpus

import relay

LAYERS = "".join(f"  %{n + 1} = {'erf' if n == 27 else 'tanh'}(nn.dense(%{n}, %w)) + %{n};\n" for n in range(40))
CHAIN = f"""def @main(%x: Tensor[(1, 4), float32], %w: Tensor[(4, 4), float32]) {{
  %0 = nn.relu(%x);
{LAYERS}  (%40, sum(%3))
}}
"""
CONTROL = """type Box { Full(float32), Empty }
def @unused(%a: int32) { %a + 1 }
def @inner(%box: Box, %n: int32) -> float32 {
  match (%box) { Full(%a) => if (%n < 1) { exp(erf(%a * 2f)) } else { @inner(%box, %n - 1) }, Empty => 0f }
}
def @main(%x: float32) { let %r = ref(%x); ref_write(%r, tanh(%x)); @inner(Full(ref_read(%r)), 3) + 1f }
"""
REGIONS = """def @main(%x: float32) { @region(%x) * 2f }
def @region(%y: float32, Compiler="npu") { fn (%z: float32, Composite="npu.act") { exp(erf(%z)) }(-%y) }
"""


def calls_in(path):
    names = []
    for function in relay.transform.InferType()(relay.load(path)).functions.values():
        relay.analysis.post_order_visit(function, lambda node: names.append(getattr(node, "op", None)))
    return [getattr(name, "name", name) for name in names if name]


@pytest.mark.parametrize("program", [CHAIN, CONTROL, REGIONS], ids=["chain", "control", "regions"])
def test_reduce_leaves_the_call_at_fault_and_tries_only_well_typed_programs(command, program):
    keep = 'cp "$0" "seen/$(ls seen | wc -l).relay"; grep -q erf "$0"'
    Path("seen").mkdir()
    status, _, err = command("reduce", "-", "-o", "small.relay", "--", "sh", "-c", keep, stdin=program)
    assert status == 0 and calls_in("small.relay") == ["erf"] and "main" in relay.load("small.relay")
    seen = list(Path("seen").iterdir())
    assert err.endswith(f"reduced to 1 call in {len(seen)} runs\n") and command("check", *seen)[0] == 0


def test_a_fault_that_needs_two_distant_calls(command):
    both = 'grep -q erf "$0" && grep -q relu "$0"'
    command("reduce", "-", "-o", "small.json", "--", "sh", "-c", both, stdin=CHAIN)
    assert sorted(calls_in("small.json")) == ["erf", "nn.relu"]


@needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize("operator", ["erf", "nn.softmax", "take", "tanh"])
def test_bert_shrinks_in_few_runs(command, operator):
    err = command("reduce", CORPUS / "models" / "bert.relay", "-o", "small.relay", "--", "grep", "-qF", f"{operator}(")[
        2
    ]
    assert calls_in("small.relay") == [operator] and int(re.findall(r"in (\d+) runs", err)[-1]) < 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--", "sh", "-c", "echo all is well; exit 3"], "the command exits with 3, and not 0\nall is well"),
        (["--timeout", "0.1", "--", "sh", "-c", "sleep 100"], "took more than 0.1 s"),
        (["--", "./none"], "cannot run ./none"),
    ],
)
def test_reduce_refuses_an_original_without_the_fault(command, options, message):
    status, _, err = command("reduce", "-", "-o", "small.relay", *options, stdin=CHAIN)
    assert status == 1 and message in err and not os.listdir()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_best_so_far(tmp_path, stop):
    (tmp_path / "m.relay").write_text(CHAIN)
    test = 'grep -q erf "$0" || exit 1; [ $(wc -l < "$0") -gt 40 ] || { touch waiting; sleep 100; }'
    child = subprocess.Popen(
        [sys.executable, "-m", "relay.cli", "reduce", "m.relay", "-o", "small.relay", "--", "sh", "-c", test],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "waiting").exists() and child.poll() is None:
        time.sleep(0.02)
    child.send_signal(stop)
    assert "the best so far is in small.relay" in child.communicate()[1] and child.returncode == 130
    calls = calls_in(tmp_path / "small.relay")
    assert "erf" in calls and len(calls) < len(calls_in(tmp_path / "m.relay"))


def test_a_stream_gets_only_the_last_program(command):
    out = command("reduce", "-", "-o", "/dev/stdout", "--", "grep", "-q", "erf", stdin=CHAIN)[1]
    assert out.count("def @main") == 1 and "tanh" not in out
