"""What `relay compile` writes, built and called as a firmware would."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from quantized_networks import make_quantized_network
from support import run_python

import relay

STRICT = ["-O2", "-Wall", "-Wextra", "-Werror", "-pedantic"]
COUNTER = """
def @main(%step: Tensor[(2), int32], %total: Tensor[(2), int32], state=[["total", 10]]) {
  %sum = %total + %step;
  (100 / %step, %sum * 2, %sum)
}"""


def build_and_run(main, *sources, compiler="cc", suffix="c"):
    Path(f"main.{suffix}").write_text(f"#include <stdio.h>\n#include <stdlib.h>\n{main}")
    subprocess.run(["cc", "-std=c99", *STRICT, "-c", *sources], check=True)
    objects = [Path(source).with_suffix(".o").name for source in sources]
    subprocess.run([compiler, "-Iout", f"main.{suffix}", *objects, "-lm", "-o", "main"], check=True)
    return subprocess.run(["./main"], check=True, capture_output=True, text=True).stdout


def write_network(seed):
    param, layers, _ = make_quantized_network(seed)
    Path("net.relay").write_text(relay.IRModule.from_expr(relay.Function([param], layers[-1])).astext())


@pytest.mark.parametrize(("compiler", "suffix"), [("cc", "c"), ("c++", "cpp")])
def test_state_lives_in_each_arena_and_a_fault_is_a_code(command, compiler, suffix):
    Path("counter.relay").write_text(COUNTER)
    assert command("compile", "counter.relay", "-o", "out")[0] == 0
    main = """#include "counter.h"
    static void step(void *arena, int32_t size) {
        counter_input_0(arena)[0] = size, counter_input_0(arena)[1] = 1;
        if (counter_run(arena) == COUNTER_BAD_DIVISOR) printf("bad ");
        else printf("%d,%d ", (int)counter_output_0(arena)[0], (int)counter_output_1(arena)[0]);
    }
    int main(void) {
        void *first = malloc(COUNTER_ARENA_SIZE), *second = malloc(COUNTER_ARENA_SIZE);
        counter_reset(first), counter_reset(second);
        step(first, 5), step(second, 1), step(first, 4), counter_reset(first), step(first, 2), step(second, 0);
        printf("%d %d", COUNTER_INPUT_COUNT, COUNTER_OUTPUT_COUNT);
    }"""
    printed = build_and_run(main, "out/counter.c", compiler=compiler, suffix=suffix)
    assert printed == "20,30 100,22 25,38 50,24 bad 1 2"


def test_weights_are_constants_and_two_models_link(command):
    Path("scale.relay").write_text("def @main(%x: Tensor[(2), float32], %w: Tensor[(2), float32]) { tanh(%x * %w) }")
    for name, weight in ("near", 1e-3), ("far", 1e3):
        np.savez("w.npz", w=np.float32([weight, 0]))
        assert command("compile", "scale.relay", "--inputs", "w.npz", "--name", name, "-o", "out")[0] == 0
    main = """#include "near.h"
    #include "far.h"
    int main(void) {
        void *arena = calloc(1, NEAR_ARENA_SIZE + FAR_ARENA_SIZE);
        near_input_0(arena)[0] = 2, near_run(arena), printf("%.3f ", near_output_0(arena)[0]);
        far_input_0(arena)[0] = 2, far_run(arena), printf("%.3f %d", far_output_0(arena)[0], FAR_INPUT_COUNT);
    }"""
    assert build_and_run(main, "out/near.c", "out/far.c") == "0.002 1.000 1"


def test_names_stay_text(command):
    name = 'a */ b "c" \\ ??/\n#error é %s'
    x = relay.var(name, shape=[2])
    body = relay.Call(relay.Op.get("exp"), [x], span=relay.Span(relay.SourceName(name), 0, 0, 0, 0))
    Path("9 lives.json").write_text(relay.save_json(relay.IRModule.from_expr(relay.Function([x], body))))
    assert command("compile", "9 lives.json", "-o", "out")[0] == 0
    main = '#include "model_9_lives.h"\nint main(void) { fputs(MODEL_9_LIVES_INPUT_0_NAME, stdout); }'
    assert build_and_run(main, "out/model_9_lives.c") == name


def test_a_header_hides_none_of_the_standard_ones(command):
    Path("math.relay").write_text("def @main(%x: float32) { exp(%x) }")
    assert command("compile", "math.relay", "-o", "out")[0] == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["model_math.c", "model_math.h"]
    status, _, error = command("compile", "math.relay", "--name", "../x", "-o", "out")
    assert status == 2 and "not a C identifier" in error


def test_a_refusal_writes_nothing(command):
    Path("a.relay").write_text("def @main(%x: Tensor[(?), float32]) {\n  argwhere(%x)\n}")
    status, _, error = command("compile", "a.relay", "-o", "out")
    assert status == 1 and "--shape" in error and not Path("out").exists()
    assert "a.relay:2:3" in command("compile", "a.relay", "--shape", "x=3", "-o", "out")[2]


def test_it_needs_no_compiler_and_writes_the_same_bytes_each_time(command):
    write_network(1)
    for folder, seed in ("a", "1"), ("b", "2"):
        arguments = ("-m", "relay.cli", "compile", "net.relay", "--target", "cortex-m4", "-o", folder)
        assert run_python(*arguments, PYTHONHASHSEED=seed, CC="/nowhere").returncode == 0
    assert all(Path("a", file).read_bytes() == Path("b", file).read_bytes() for file in ("net.c", "net.h"))


@pytest.mark.parametrize("target", ["c", "cortex-m4", "cortex-m55"])
def test_a_quantized_network_has_no_floats_and_a_comment_on_each_layer(command, target):
    write_network(2)
    assert command("compile", "net.relay", "--target", target, "-o", "out")[0] == 0
    source = Path("out/net.c").read_text()
    assert not re.search(r"\b(float|double|math\.h|malloc)\b", re.sub(r"(?s)/\*.*?\*/", "", source))
    assert len(re.findall(r"-> Tensor\[.*\] \*/\nLAYER void layer", source)) == source.count("\nLAYER ") > 3


def test_the_header_and_info_give_memory_and_quantization(command):
    Path("q.relay").write_text("""def @main(%x: Tensor[(1, 1000), int8]) {
      %0 = qnn.requantize(reshape(%x, newshape=[10, 100]), 0.5f, -3, 0.25f, 7, out_dtype="int8");
      clip(%0, a_min=0f, a_max=100f)
    }""")
    printed = command("compile", "q.relay", "-o", "out")[1]
    header, facts = Path("out/q.h").read_text(), json.loads(command("info", "q.relay", "--json")[1])
    for macro in "INPUT_0_SCALE 0.5f", "INPUT_0_ZERO_POINT (-3)", "OUTPUT_0_SCALE 0.25f", "OUTPUT_0_SHAPE {10, 100}":
        assert f"#define Q_{macro}\n" in header
    assert facts["quantization"] == {"%x": {"scale": 0.5, "zero_point": -3}, "out0": {"scale": 0.25, "zero_point": 7}}
    # The one layer writes in place.
    assert (facts["memory"]["arena_bytes"], facts["memory"]["peak_bytes"]) == (1008, 2000)
    assert "#define Q_ARENA_SIZE 1008 " in header and "1,008" in printed and "2,000, at layer0_" in printed


@pytest.mark.parametrize("pad", ["nn.pad(%0, 7, pad_width=[[1, 1]])", "nn.mirror_pad(%0, pad_width=[[1, 1]])"])
def test_a_pad_keeps_the_quantization(command, pad):
    head = 'fn (%x: Tensor[(4), float32]) { %0 = qnn.quantize(%x, 0.25f, 7, out_dtype="int8");'
    Path("q.relay").write_text(f"{head} {pad} }}")
    assert json.loads(command("info", "q.relay", "--json")[1])["quantization"] == {
        "out0": {"scale": 0.25, "zero_point": 7}
    }


def test_a_convolution_overwrites_the_rows_that_it_has_finished_with(command):
    x, weight = relay.var("x", shape=[1, 32, 32, 8]), relay.const(np.ones((3, 3, 8, 8), "float32"))
    layouts = {"data_layout": "NHWC", "kernel_layout": "HWIO", "padding": 1}
    body = relay.nn.conv2d(relay.nn.conv2d(x, weight, **layouts), weight, **layouts)
    Path("a.relay").write_text(relay.IRModule.from_expr(body).astext())
    memory = json.loads(command("info", "a.relay", "--json")[1])["memory"]
    assert memory["peak_bytes"] == 2 * 32768 and memory["arena_bytes"] < 1.15 * 32768


@pytest.mark.skipif(not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")), reason="needs QEMU")
def test_a_core_counts_instructions_and_compares_every_layer(command):
    write_network(3)
    status, _, table = command("run", "net.relay", "--fill", "random", "--target", "cortex-m4", "--profile")
    assert status == 0 and re.search(
        r"[\d,]+ instructions in \d+ calls, [\d,]+ bytes of flash, [\d,]+ bytes of RAM", table
    )
    assert command("compare", "net.relay", "--fill", "random", "--target", "cortex-m4")[0] == 0


def test_a_missing_tool_is_named(command, monkeypatch):
    Path("a.relay").write_text("def @main() { 1 }")
    monkeypatch.setenv("PATH", "")
    assert "apt install gcc-arm-none-eabi" in command("run", "a.relay", "--target", "cortex-m4")[2]
