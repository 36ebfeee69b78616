"""`relay.build` for the AOT executor, and its archive."""

import re
import subprocess

import numpy as np
import pytest
from archives import build, require_tools, run_firmware, unpack
from support import ROOT

import relay
from relay.fronts.target_options import PoolInfoProperties, WorkspaceMemoryPools, WorkspacePoolInfo

SUMS = "def @main(%x: Tensor[(2, 3), int32], %w: Tensor[(3), int32]) { sum(cumsum(%x * %w, axis=1), axis=[0]) }"
X, W = np.int32([[1, 2, 3], [4, 5, 6]]), np.int32([1, 10, 100])
COUNTER = """def @main(%x: int32, %n: Tensor[(2), int32], state=[["n", 7]]) { (sum(%n) + %x, %n + %x) }"""
CORES = {
    "c": "c",
    "cortex-m0": "c -mcpu=cortex-m0",
    "cortex-m4": "c -keys=arm_cpu,cpu -device=arm_cpu -mcpu=cortex-m4",
    "cortex-m55": "c -mcpu=cortex-m55",
    "rv32": "c -march=rv32imac",
}


def pools(*names, size=-1):
    return WorkspaceMemoryPools([WorkspacePoolInfo(name, [], PoolInfoProperties(size)) for name in names])


def header(folder):
    return next(folder.glob("codegen/host/include/*.h")).read_text()


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("is_linked", [True, False])
def test_a_model_keeps_within_the_callers_buffers_which_need_no_alignment(tmp_path, core, is_linked):
    pytest.importorskip("tflite")
    mod, params = relay.frontend.from_tflite(ROOT / "examples" / "stripes.tflite", rounding="tvm", tvm_inputs=True)
    built = build(mod, CORES[core], params=params if is_linked else None, workspace_memory_pools=pools("sram"))
    unpack(tmp_path, built)
    described, ty = built.executor_codegen_metadata, mod["main"].params[0].type_annotation
    image = np.random.default_rng(0).integers(-128, 128, ty.shape).astype(ty.dtype)
    given = [image] if is_linked else [params.get(each.name_hint, image) for each in mod["main"].params]
    arrays = {f"in{n}": np.frombuffer(bytes(each.itemsize) + each.tobytes(), np.uint8) for n, each in enumerate(given)}
    pointers = ", ".join(f".{name} = in{n} + {given[n].itemsize}" for n, name in enumerate(described.inputs))
    saved = run_firmware(
        tmp_path,
        f"""static uint8_t out[TVMGEN_DEFAULT_SHARES_SIZE + 9];
        static uint8_t pool[TVMGEN_DEFAULT_SRAM_WORKSPACE_POOL_SIZE + 32] __attribute__((aligned(16)));
        struct tvmgen_default_inputs inputs = {{{pointers}}};
        struct tvmgen_default_outputs outputs = {{.shares = out + 1}};
        struct tvmgen_default_workspace_pools pools = {{.sram = pool + 16}};
        memset(out, 99, sizeof out), memset(pool, 99, sizeof pool);
        int32_t status = tvmgen_default_run(&inputs, &outputs, &pools);
        SAVE(status), SAVE(out), SAVE(pool), SAVE(in0);""",
        target=core,
        **arrays,
    )
    expected = relay.create_executor(mod=mod, params=params).evaluate()(image)
    assert not saved["status"].any() and saved["out"].tobytes() == b"c" + expected.tobytes() + b"c" * 8
    assert {*saved["pool"][:16], *saved["pool"][-16:]} == {99} and (saved["in0"] == arrays["in0"]).all()


def test_the_archive_and_its_figures(tmp_path):
    require_tools("c")
    metadata = unpack(tmp_path, build(SUMS, params={"w": W}, mod_name="Net"))
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*") if "runtime" not in path.parts}
    assert files - {"model.tar"} == {
        "metadata.json",
        "codegen/host/include/tvmgen_net.h",
        "codegen/host/src/Net_lib0.c",
        "codegen/host/src/Net_lib1.c",
        "parameters/Net.params",
        "src/Net.relay",
    }
    assert relay.load_param_dict((tmp_path / "parameters/Net.params").read_bytes()) == {}
    assert len(relay.load(tmp_path / "src/Net.relay")["main"].params) == 2
    (main,) = metadata["modules"]["Net"]["memory"]["functions"]["main"]
    assert (metadata["version"], main["io_size_bytes"]) == (7, 36)
    assert (main["inputs"], main["outputs"]) == (
        {"x": {"dtype": "int32", "size": 24}},
        {"output": {"dtype": "int32", "size": 12}},
    )
    assert f"#define TVMGEN_NET_WORKSPACE_SIZE {main['workspace_size_bytes']}\n" in header(tmp_path)

    sources = tmp_path.glob("codegen/host/src/*.c")
    subprocess.run(["cc", "-Icodegen/host/include", "-c", *sources], cwd=tmp_path, check=True)
    listed = subprocess.check_output(["size", "-A", "Net_lib0.o", "Net_lib1.o"], cwd=tmp_path, text=True)
    sizes = {name: int(size) for name, size in re.findall(r"(\S+\.tvm) +(\d+)", listed)}
    assert sizes == {".bss.noinit.tvm": main["workspace_size_bytes"], ".rodata.tvm": main["constants_size_bytes"]}


def test_two_models_share_a_pool_and_state_outlives_it(tmp_path):
    shared = {"workspace_memory_pools": pools("p")}
    metadata = unpack(
        tmp_path, build(SUMS, params={"w": W}, mod_name="a", **shared), build(COUNTER, mod_name="b", **shared)
    )
    assert metadata["modules"]["b"]["memory"]["functions"]["main"][0]["state_size_bytes"] == 8
    saved = run_firmware(
        tmp_path,
        """static int32_t pool[TVMGEN_A_P_WORKSPACE_POOL_SIZE + TVMGEN_B_P_WORKSPACE_POOL_SIZE], sums[3], counts[3];
        for (int32_t turn = 0, step = 5; turn < 3; turn++) {
            if (turn == 2) tvmgen_b_reset();
            memset(pool, 1, sizeof pool);
            tvmgen_a_run(&(struct tvmgen_a_inputs){x}, &(struct tvmgen_a_outputs){sums},
                         &(struct tvmgen_a_workspace_pools){pool});
            tvmgen_b_run(&(struct tvmgen_b_inputs){&step}, &(struct tvmgen_b_outputs){.output = counts + turn},
                         &(struct tvmgen_b_workspace_pools){pool});
        }
        SAVE(sums), SAVE(counts);""",
        x=X,
    )
    assert saved["sums"].view("i4").tolist() == [5, 75, 975] and saved["counts"].view("i4").tolist() == [19, 29, 19]


def test_results_that_are_inputs_constants_or_twins_and_a_loop_on_an_input(tmp_path):
    program = """
    def @double(%n: int32, %x: int32) -> int32 { if (%n == 0) { %x } else { @double(%n - 1, %x * 2) } }
    def @main(%n: int32, %unused: float32, %c: bool) {
      %0 = @double(%n, %n);
      (%n, (%0, %0), 9, if (%c) { %n + 1 } else { 0 })
    }"""
    unpack(tmp_path, build(program))
    saved = run_firmware(
        tmp_path,
        """static const int32_t n = 3; static const uint8_t c = 1; int32_t y[5];
        struct tvmgen_default_outputs outputs = {.output0 = y, y + 1, y + 2, y + 3, .output4 = y + 4};
        tvmgen_default_run(&(struct tvmgen_default_inputs){(void *)&n, 0, (void *)&c}, &outputs);
        SAVE(y);""",
    )
    assert saved["y"].view("i4").tolist() == [3, 24, 24, 9, 4]


def test_a_model_with_no_inputs(tmp_path):
    unpack(tmp_path, build("def @main() { 2 + 3 }"))
    saved = run_firmware(tmp_path, "int32_t y; tvmgen_default_run(0, &(struct tvmgen_default_outputs){&y}); SAVE(y);")
    assert saved["y"].view("i4") == 5


def name_tensors(inputs, outputs):
    params = [relay.var(name, shape=(n + 1,), dtype="int32") for n, name in enumerate(inputs)]
    return relay.Function(params, relay.Tuple(params[: len(outputs)]), attrs={"output_tensor_names": outputs})


def test_names_become_fields_and_stay_text(tmp_path):
    unpack(tmp_path, build(name_tensors(["serving_default:0", "0", "int", "*/\n#error"], ["a/B;c", "é"])))
    fields = ["serving_default_0", "_0", "_int", "____error", "a_B_c", "__"]
    assert re.findall(r"void\* (\w+);", header(tmp_path)) == fields
    saved = run_firmware(tmp_path, "int y[] = {TVMGEN_DEFAULT_A_B_C_SIZE, TVMGEN_DEFAULT__INT_SIZE}; SAVE(y);")
    assert saved["y"].view("i4").tolist() == [4, 12]


@pytest.mark.parametrize(
    ("target", "header"),
    [
        ("c -mcpu=cortex-m7", "acle"),
        ("c -mcpu=cortex-m55+nomve", "acle"),
        ("c -mcpu=cortex-m85+nomve.fp", "mve"),
        ("c -mcpu=cortex-m3", None),
        ("c -mcpu=skylake", None),
        (relay.target.stm32("stm32L4xx"), "acle"),
        (relay.target.micro("nrf52840"), None),
        (relay.target.micro("host", "-mcpu=cortex-m55"), "mve"),
    ],
)
def test_the_processor_picks_the_schedule(target, header):
    program = 'def @main(%x: Tensor[(4, 16), int8], %w: Tensor[(8, 16), int8]) { nn.dense(%x, %w, out_dtype="int32") }'
    source = build(program, target, params={"w": np.ones((8, 16), "int8")}).get_lib().get_source()
    assert max(re.findall(r"<arm_(\w+)\.h>", source), default=None) == header


def build_with(config, **more):
    with relay.transform.PassContext(3, config=config):
        return build(SUMS, **more)


def test_what_only_tuned_tvm_is_accepted_and_pools_need_usmp(tmp_path):
    config = {"tir.usmp.enable": False, "tir.usmp.algorithm": "hill_climb", "relay.FuseOps.max_depth": 1}
    options = {"link-params": True, "workspace-byte-alignment": 64}
    built = build_with(config, options=options, workspace_memory_pools=pools("p"))
    unpack(tmp_path, built)
    assert "workspace_pools" not in header(tmp_path)
    assert "aligned(64)" in (tmp_path / "codegen/host/src/default_lib0.c").read_text()
    module = relay.GraphModule(built["default"](relay.cpu()))
    require_tools("c")
    module.run(x=X, w=W)
    assert module.get_output(0).tolist() == [5, 75, 975]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: build(SUMS, options={"interface-api": "packed"}), "packed calling convention"),
        (lambda: build(SUMS, options={"unpacked-api": False}), "packed calling convention"),
        (lambda: build(SUMS, options={"unpacked": 1}), "no option unpacked"),
        (lambda: build(SUMS, options={"workspace-byte-alignment": 12}), "power of 2"),
        (lambda: build(SUMS, runtime=relay.backend.Runtime("crt", {"system-lib": True})), "system-lib"),
        (lambda: build(SUMS, constant_memory_pools=[1]), "constant_memory_pools"),
        (lambda: build(SUMS, workspace_memory_pools=pools("a", "b")), "one pool"),
        (lambda: build(SUMS, workspace_memory_pools=pools("a", size=8)), "has 8 bytes, and the model needs"),
        (lambda: build_with({"tir.usmp.use_workspace_io": True}), "use_workspace_io"),
        (lambda: build(SUMS, mod_name="../a"), "mod_name"),
        (lambda: build(name_tensors(["a.b", "a:b"], ["y"])), "2 inputs would be called a_b"),
        (lambda: build(name_tensors(["a", "A"], ["y"])), "TVMGEN_DEFAULT_A_SIZE would have two values"),
        (lambda: relay.build(relay.parse(SUMS), "c"), "graph executor's JSON"),
        (lambda: [build(SUMS), build(SUMS, mod_name="Default")], "two models are called"),
        (lambda: relay.target.stm32("stm32"), "stm32F4xx"),
    ],
)
def test_what_is_not_built_is_refused_by_name(tmp_path, ask, message):
    with pytest.raises(relay.RelayError, match=message):
        relay.micro.export_model_library_format(ask(), tmp_path / "model.tar")
    assert not list(tmp_path.iterdir())


def test_the_run_time_in_the_archive_serves_a_kernels_allocations(tmp_path):
    unpack(tmp_path, build(SUMS))
    opening = """#include <tvm/runtime/c_runtime_api.h>
    #include <tvm/runtime/crt/stack_allocator.h>
    static tvm_workspace_t stack;
    tvm_crt_error_t TVMPlatformMemoryAllocate(size_t n, DLDevice device, void **block) {
        return device.device_type == kDLCPU ? StackMemoryManager_Allocate(&stack, (int32_t)n, block) : 1;
    }
    int TVMPlatformMemoryFree(void *block, DLDevice device) {
        return device.device_type == kDLCPU ? (int)StackMemoryManager_Free(&stack, block) : 1;
    }
    static int take(int n) { uint8_t *at = TVMBackendAllocWorkspace(1, 0, n, 0, 8); return at ? at - memory : -1; }"""
    body = """int at[4]; StackMemoryManager_Init(&stack, memory, sizeof memory);
    at[0] = take(3), at[1] = take(20), at[2] = take(17);
    TVMBackendFreeWorkspace(1, 0, memory + 16);
    at[3] = take(48); SAVE(at);
    int codes[] = {kTvmErrorPlatformNoMemory, kTvmErrorPlatformTimerBadState}; SAVE(codes);"""
    more = ["-Wno-missing-prototypes", "-Iruntime/include", *tmp_path.glob("runtime/src/runtime/crt/*/*.c")]
    saved = run_firmware(tmp_path, body, opening, more=more, memory=np.zeros(64, "u1"))
    assert saved["at"].view("i4").tolist() == [0, 16, -1, 16]
    assert saved["codes"].view("i4").tolist() == [0x503, 0x504]
