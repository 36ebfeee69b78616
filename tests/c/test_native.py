"""The `native` target: its threads, its compiler, its cache and its own functions."""

import logging
import math
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_checks import program, random
from support import apply, assert_close, run

import relay

INPUTS = {"x": random(200, 300), "w": random(300, 300)}
LARGE = program("%0 = nn.softmax(nn.dense(%x, %w)); (%0, sum(%0 * %x))", **INPUTS)


def compile_large():
    return relay.create_executor(mod=relay.parse(LARGE), target="native").evaluate()


def run_python(script, **variables):
    finished = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    results = []
    for threads in "1", "2", "7":
        monkeypatch.setenv("RELAY_THREADS", threads)
        results.append([each.tobytes() for each in compile_large()(**INPUTS)])
    assert results[0] == results[1] == results[2]
    monkeypatch.setenv("RELAY_THREADS", "0")
    with pytest.raises(relay.RelayError, match="RELAY_THREADS"):
        compile_large()


def test_several_threads_call_one_executor():
    main, inputs = compile_large(), [random(200, 300, seed=seed) for seed in range(24)]
    expected = [main(x, INPUTS["w"]) for x in inputs]
    with ThreadPoolExecutor(6) as threads:
        for ours, wanted in zip(threads.map(lambda x: main(x, INPUTS["w"]), inputs), expected):
            np.testing.assert_array_equal(ours[0], wanted[0])


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_the_pool_is_made_anew_after_a_fork():
    script = f"""import os, numpy as np, relay
main = relay.create_executor(mod=relay.parse({LARGE!r}), target="native").evaluate()
call = lambda: float(main(np.ones((200, 300), "f"), np.eye(300, dtype="f"))[1])
expected = call()
if not os.fork():
    print(call() == expected, len(os.listdir("/proc/self/task")), flush=True)
    os._exit(0)
os.wait()"""
    assert run_python(script, RELAY_THREADS="3") == "True 3\n"


def test_a_warm_cache_starts_no_compiler(tmp_path):
    log, compiler = tmp_path / "log", tmp_path / "my cc"
    compiler.write_text(f'#!/bin/sh\necho >> "{log}"\nexec cc "$@"\n')
    compiler.chmod(0o755)
    module = "relay.parse('def @main(%x: float32) { exp(%x) }')"
    script = f"import relay; print(round(float(relay.create_executor(mod={module}, target='native').evaluate()(0.0))))"
    starts = []
    for _ in range(2):
        assert run_python(script, CC=str(compiler), RELAY_CACHE_DIR=str(tmp_path / "cache")) == "1\n"
        starts.append(len(log.read_text()))
    assert starts[0] == starts[1] > 0


@pytest.mark.parametrize("compiler", ["no-such-compiler", shutil.which("false")])
def test_a_missing_or_failing_compiler_says_what_to_install(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(relay.RelayError, match="pip install ziglang"):
        compile_large()(**INPUTS)


def test_an_operator_with_no_rule_runs_in_numpy_and_is_announced_once(caplog):
    text = "def @main(%x: Tensor[(5), int32]) { argwhere(%x - 1) * 2 }"
    main = relay.create_executor(mod=relay.parse(text), target="native").evaluate()
    with caplog.at_level(logging.WARNING, "relay"):
        results = [main(np.int32(x)).numpy().ravel().tolist() for x in ([1, 0, 1, 1, 5], [1, 1, 3, 1, 1])]
    assert results == [[2, 8], [4]]
    assert len(caplog.messages) == 1 and "argwhere" in caplog.messages[0]


def test_inputs_may_be_strided_and_an_executor_may_be_pickled():
    main = pickle.loads(pickle.dumps(compile_large()))
    x, w = np.asfortranarray(INPUTS["x"])[::-1], INPUTS["w"].T
    assert_close(main(x, w), run(LARGE, x, w))


@pytest.mark.parametrize(
    ("name", "exact", "reach", "ulps"),
    [("exp", np.exp, 88, 2), ("tanh", np.tanh, 12, 8), ("erf", np.vectorize(math.erf), 5, 8)],
)
def test_vector_functions_have_their_stated_accuracy(name, exact, reach, ulps):
    sizes = np.concatenate([np.geomspace(1e-30, 1, 50_000), np.linspace(0, reach - 1, 200_000)])
    x = np.concatenate([sizes, -sizes]).astype("float32")
    expected = exact(x.astype("float64"))
    errors = np.abs(apply(name, x, target="native") - expected) / np.spacing(np.abs(expected).astype("float32"))
    assert errors.max() <= ulps


@pytest.mark.parametrize(("least", "rows", "bytes_each"), [(-8, 1, 0.5), (-8, 60, 0.5), (-128, 5, 1)])
def test_quantized_weights_stay_narrow(least, rows, bytes_each):
    rng, x = np.random.default_rng(0), random(rows, 512)
    weights = {"q": rng.integers(least, -least, (300, 16, 32), "int8"), "scale": random(300, 16, 1)}
    body = 'nn.dense(%x, reshape((cast(%q, dtype="float32") - 1f) * %scale, newshape=[300, 512]))'
    text = program(body, x=x, **weights)
    executor = relay.create_executor(mod=relay.parse(text), target="native", params=weights)
    main = executor.evaluate()
    assert_close(main(x), run(text, x=x, **weights))
    held = sum(buffer.nbytes for buffer in executor.backend.constants.values())
    assert 0 < held <= 1.1 * (bytes_each * weights["q"].size + weights["scale"].nbytes)
