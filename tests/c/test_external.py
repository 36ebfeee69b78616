"""Calls of an accelerator's C, and of a custom operator's."""

import os
import subprocess
import sys

import numpy as np
import pytest
from archives import STRICT, build, require_tools, run_firmware, unpack
from support import ROOT

import relay

REGION = """
def @pair(%a: Tensor[(3), int32], %b: Tensor[(3), int32], Compiler="npu", global_symbol="npu_pair") {
  (%a + %b, %a - %b)
}
"""
PAIRS = f"""{REGION}def @main(%x: Tensor[(3), int32]) {{
  %0 = @pair(%x * 2, arange(1, 4, 1, dtype="int32"));
  (-%0.0, @pair(%0.1, %x))
}}"""
SOURCE = """#include <stdint.h>
int32_t npu_pair(int32_t *a, int32_t *b, int32_t *sum, int32_t *difference);
int32_t npu_pair(int32_t *a, int32_t *b, int32_t *sum, int32_t *difference) {
    for (int i = 0; i < 3; i++) sum[i] = a[i] + b[i];
    for (int i = 0; i < 3; i++) difference[i] = a[i] - b[i];
    return a[0] == 666;
}
"""
X = np.int32([5, 7, 9])
EXPECTED = [[-11, -16, -21], [14, 19, 24], [4, 5, 6]]


@pytest.fixture(autouse=True)
def regions():
    """Those that the generator has been given."""
    given = []
    relay.register_c_generator("npu", lambda region: given.append(region) or SOURCE)
    yield given
    relay.unregister_compiler("npu")


def run(program, *inputs, target="c"):
    require_tools(target)
    return relay.create_executor(mod=relay.parse(program, "p.relay"), target=target).evaluate()(*inputs)


@pytest.mark.parametrize("target", ["c", "cortex-m0", "cortex-m55", "rv32"])
def test_a_region_becomes_a_call(regions, target):
    first, rest = run(PAIRS, X, target=target)
    assert np.array([first, *rest]).tolist() == EXPECTED
    (region,) = regions
    assert "Compiler" not in region.attrs and region.body.fields[0].checked_type.shape == (3,)


def test_a_call_in_a_loop_may_swap_its_results():
    program = """def @go(%n: int32, %a: Tensor[(3), int32], %b: Tensor[(3), int32]) -> Tensor[(3), int32] {
      if (%n == 0) { %a * 100 + %b } else { %0 = @pair(%a, %b); @go(%n - 1, %0.1, %0.0) }
    }
    def @main(%n: int32, %x: Tensor[(3), int32]) { @go(%n, %x, %x * 2) }"""
    assert run(REGION + program, 2, X).tolist() == (X * -398).tolist()


def test_a_failure_is_reported():
    with pytest.raises(relay.RelayRuntimeError, match="external C function failed: npu_pair"):
        run(PAIRS, np.int32([333, 0, 0]))


def test_the_archive_has_its_source_and_aligns_what_it_gets(tmp_path):
    check = "return a[0] == 666 || ((uintptr_t)a | (uintptr_t)(b[0] == 1 ? b : a)) % 64;"
    relay.register_c_generator("npu", lambda _: SOURCE.replace("return a[0] == 666;", check))
    unpack(tmp_path, build(PAIRS, options={"workspace-byte-alignment": 64, "constant-byte-alignment": 64}))
    assert check in (tmp_path / "codegen/host/src/default_lib2.c").read_text()
    body = """int32_t y[3][3], bad[] = {333, 0, 0}, status[2];
    struct tvmgen_default_outputs outputs = {y[0], y[1], y[2]};
    status[0] = tvmgen_default_run(&(struct tvmgen_default_inputs){bad}, &outputs);
    status[1] = tvmgen_default_run(&(struct tvmgen_default_inputs){x}, &outputs);
    SAVE(y), SAVE(status);"""
    saved = run_firmware(tmp_path, body, x=X)
    assert saved["y"].view("i4").reshape(3, 3).tolist() == EXPECTED and saved["status"].view("i4").tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"npu"', '"dsp"', r"(?s)p\.relay:6.*dsp: this region's compiler has no generator"),
        ('"npu_pair"', '"f(); /*"', "cannot name a C function"),
        ('"npu_pair"', '"while"', "cannot name a C function"),
        ("%a: Tensor[(3)", "%a: Tensor[(?)", "tensors of fixed sizes"),
    ],
)
def test_a_region_that_cannot_be_called_is_refused_at_its_line(old, new, message):
    with pytest.raises(relay.RelayError, match=message):
        run(PAIRS.replace(old, new), X)


def test_a_region_is_closed_and_its_generator_gives_c():
    with pytest.raises(relay.RelayError, match="variables from outside"):
        run('def @main(%x: int32) { (fn (%a: int32, Compiler="npu") { %a + %x })(%x) }', 1)
    relay.register_c_generator("npu", lambda _: None)
    with pytest.raises(relay.RelayError, match="not a NoneType"):
        run(PAIRS, X)


def generate_scale(function):
    count, factor = np.prod(function.params[0].checked_type.shape, dtype=int), function.body.attrs.factor
    return f"""int {function.attrs["global_symbol"]}(int *x, int *y) {{
        for (int i = 0; i < {count}; i++) y[i] = x[i] * {factor};
        return 0;
    }}"""


def test_a_custom_operator_has_a_function_for_each_shape_and_attribute():
    @relay.register_op("external.scale", c_function=generate_scale)
    def scale(data: relay.TensorType, *, factor: int = 2):
        return data

    body = "external.scale(external.scale(%x), factor=3) + external.scale(sum(%x)) + external.scale(1)"
    assert run(f"def @main(%x: Tensor[(3), int32]) {{ {body} }}", X).tolist() == [74, 86, 98]
    built = [build(f"def @main(%x: Tensor[(3), int32]) {{ {body} }}", mod_name=name) for name in "ab"]
    assert "tvmgen_a_external_scale_0(" in built[0].get_source() and "tvmgen_a" not in built[1].get_source()


def test_a_custom_operator_names_a_function():
    @relay.register_op("external.pair", c_function=relay.CFunction("npu_pair", SOURCE))
    def pair(left: relay.TensorType, right: relay.TensorType):
        return relay.TupleType([left, right])

    assert run("def @main(%x: Tensor[(3), int32]) { external.pair(%x, -%x).1 }", X).tolist() == [10, 14, 18]
    relay.register_c_generator("npu", lambda _: SOURCE + "\n")
    with pytest.raises(relay.RelayError, match="two C functions are called npu_pair"):
        run(REGION + "def @main(%x: Tensor[(3), int32]) { (external.pair(%x, %x), @pair(%x, %x)) }", X)


def test_compile_writes_the_sources_and_the_headers_that_they_name(command, tmp_path):
    require_tools("c")
    (tmp_path / "p.relay").write_text(PAIRS)
    for source, more in (
        ("", set()),
        ("#include <tvm/runtime/c_runtime_api.h>\nTVM_DLL\n" + SOURCE, {"p_external0.c", "c_runtime_api.h"}),
    ):
        relay.register_c_generator("npu", lambda _, source=source: relay.CFunction("npu_pair", source))
        assert command("compile", "p.relay", "-o", "out")[0] == 0
        assert {path.name for path in (tmp_path / "out").rglob("*.*")} == {"p.c", "p.h", *more}
    subprocess.run(["cc", *STRICT, "-Iout", "-c", *tmp_path.glob("out/*.c")], check=True)


@pytest.mark.parametrize("more", [[], ["--isolate"]])
def test_compare_finds_a_wrong_kernel(command, tmp_path, regions, more):
    require_tools("c")
    (tmp_path / "p.relay").write_text(PAIRS)
    assert command("compare", "p.relay", "--target", "c", "--fill", "random", *more)[0] == 0
    assert not any("debug" in str(region) for region in regions)
    relay.register_c_generator("npu", lambda _: SOURCE.replace("a[i] - b[i]", "a[i] - b[i] + 1"))
    status, printed, _ = command("compare", "p.relay", "--target", "c", "--fill", "random", *more)
    assert status == 1 and "p.relay:6:" in printed.partition("\n")[0]


def test_compare_finds_a_custom_operators_wrong_c(command, tmp_path):
    @relay.register_op("external.wrong", kernel=lambda data, *, factor: data * 3, c_function=generate_scale)
    def scale(data: relay.TensorType, *, factor: int):
        return data

    require_tools("c")
    for factor in 3, 4:
        (tmp_path / "p.relay").write_text(f"def @main(%x: int32) {{ -external.wrong(%x, factor={factor}) }}")
        assert command("compare", "p.relay", "--target", "c", "--input", "x=2", "--isolate")[0] == (factor != 3)


def test_a_shared_library_holds_the_sources(tmp_path):
    require_tools("c")
    relay.build(relay.parse(PAIRS), "llvm").export_library(tmp_path / "p.so")
    module = relay.GraphModule(relay.runtime.load_module(tmp_path / "p.so")["default"](relay.cpu()))
    module.run(x=X)
    assert [module.get_output(n).tolist() for n in range(3)] == EXPECTED


def test_a_region_of_many_like_steps_is_not_rolled_into_a_loop(regions):
    steps = "".join(f"%{n + 1} = tanh(%{n} * take(%a, {n}) + %{n}) * %{n} - %{n};" for n in range(40))
    region = f'def @r(%a: Tensor[(40), float32], Compiler="npu") {{ %0 = sum(%a); {steps} %40 }}'
    build(region + "def @main(%x: Tensor[(40), float32]) { @r(%x) }")
    assert str(regions[0]).count("tanh") == 40


def test_the_example_ends_in_firmware_where_it_can():
    example = [sys.executable, ROOT / "examples" / "accelerator.py"]
    assert "firmware is skipped" in subprocess.check_output(example, text=True, env={**os.environ, "PATH": ""})
    require_tools("cortex-m4")
    assert "firmware agrees" in subprocess.check_output(example, text=True)
