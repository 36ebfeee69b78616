"""tvmc, and the other names by which a toolchain for microTVM runs under `relay.as_tvm`."""

from textwrap import dedent

import numpy as np
import pytest
from archives import run_firmware, unpack
from support import ROOT, run_python

import relay

AOT = "-f mlf --executor aot --runtime crt --executor-aot-interface-api c --executor-aot-unpacked-api 1"
MODEL = "def @main(%x: Tensor[(3), int32], %y: int32) { -%x + %y }"


def run_script(folder, script, **environment):
    (folder / "script.py").write_text(dedent(script))
    done = run_python("-m", "relay.as_tvm", "script.py", cwd=folder, **environment)
    assert done.returncode == 0, done.stderr


def test_the_command_works_in_a_subprocess(tmp_path):
    pytest.importorskip("tflite")
    path = ROOT / "examples" / "stripes.tflite"
    flags = f"""{AOT} --target c --target-c-keys arm_cpu,cpu --target-c-workspace-byte-alignment 16 --opt-level 2
        --pass-config tir.disable_vectorize=True --pass-config tir.usmp.enable=1 --runtime-crt-system-lib 0
        --model-format tflite --dump-code relay,c --output model.tar --module-name=my_net --workspace-pools sram
        --workspace-pools-targets sram:c --workspace-pools-size-hint-bytes sram:100000""".split()
    arguments = ["-m", "tvm.driver.tvmc", "compile", str(path), *flags]
    run_script(tmp_path, f"import subprocess, sys\nsubprocess.run([sys.executable, *{arguments}], check=True)")
    assert unpack(tmp_path)["modules"]["my_net"]["target"] == ["c -keys=arm_cpu,cpu -workspace-byte-alignment=16"]
    (param,) = relay.load(tmp_path / "model.tar.relay")["main"].params
    assert "tvmgen_my_net___tvm_main__" in (tmp_path / "model.tar.c").read_text()
    image = np.random.default_rng(0).integers(-128, 128, param.type_annotation.shape).astype("int8")
    body = """static int32_t pool[TVMGEN_MY_NET_WORKSPACE_SIZE / 4]; int8_t y[TVMGEN_MY_NET_SHARES_SIZE];
    tvmgen_my_net_run(&(struct tvmgen_my_net_inputs){x}, &(struct tvmgen_my_net_outputs){y},
                      &(struct tvmgen_my_net_workspace_pools){.sram = pool});
    SAVE(y);"""
    mod, params = relay.frontend.from_tflite(path, rounding="tvm")
    expected = relay.create_executor(mod=mod, params=params).evaluate()(image)
    assert run_firmware(tmp_path, body, x=image)["y"].tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_the_command_never_writes_over_its_model(tmp_path, kind):
    pytest.importorskip(kind)
    is_tflite, path = kind == "tflite", tmp_path / f"m.{kind}"
    source = ROOT / "examples" / "stripes.tflite"
    path.write_bytes(
        model := source.read_bytes() if is_tflite else relay.to_onnx(relay.parse(MODEL)).SerializeToString()
    )
    command = f"-m relay.as_tvm -m tvm.driver.tvmc compile {path.name} --target c {AOT} -o ./{path.name}".split()
    done = run_python(*command, cwd=tmp_path)
    assert "would be lost" in done.stderr and path.read_bytes() == model


def test_the_commands_errors(tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    cases = [
        ("compile m.relay --target c", "output format so is left out"),
        ("compile m.relay --target c -f mlf", "graph executor's JSON"),
        ("compile m.relay --target c -f mlf --executor aot", "packed calling convention"),
        (f"compile m.relay --target cmsis-nn,c {AOT}", "no accelerator cmsis-nn"),
        (f"compile m.relay --target c {AOT} --dump-code tir", "tir is left out"),
        (f"compile m.relay --target c {AOT} --pass-config usmp", "NAME=VALUE"),
        (f"compile m.relay --target c {AOT} --input-shapes x:3", "has the form"),
        (f"compile m.relay --target c {AOT} --input-shapes x:[3]", "%y is not among the input shapes"),
        (f"compile m.relay --target c {AOT} --model-format keras", "convert the model"),
        (f"compile m.relay --target c {AOT} -o m.relay", "would be lost"),
        (f"compile absent.relay --target c {AOT}", "cannot read absent.relay"),
        (f"compile m.relay --target c {AOT} --mixed-precision", "--mixed-precision"),
        ("tune m.relay", "no schedules to tune"),
    ]
    run_script(
        tmp_path,
        f"""
        import contextlib, io, runpy, sys
        for arguments, message in {cases}:
            sys.argv[1:] = arguments.split()
            with contextlib.redirect_stderr(io.StringIO()) as printed:
                try:
                    runpy.run_module("tvm.driver.tvmc", run_name="__main__")
                except SystemExit as exit:
                    status = exit.code
            assert status and message in printed.getvalue(), printed.getvalue()
        """,
    )
    assert (tmp_path / "m.relay").read_text() == MODEL and not list(tmp_path.glob("*.tar"))


FORK = {
    "op/contrib/npu.py": """
        import tvm.relay.backend.contrib.npu.codegen
        from ... import transform
        from ...dataflow_pattern import is_op, wildcard

        def partition_for_npu(mod, params, mod_name, operator):
            table = [("npu.it", is_op(operator)(wildcard()))]
            steps = [transform.MergeComposite(table), transform.AnnotateTarget("npu")]
            return transform.Sequential([*steps, transform.PartitionGraph(mod_name)])(mod)""",
    "backend/contrib/npu/_ffi_api.py": "import tvm._ffi\ntvm._ffi._init_api('runtime', __name__)",
    "backend/contrib/npu/codegen.py": """
        import tvm
        from . import _ffi_api

        @tvm._ffi.register_func("relay.ext.npu")
        def generate(function):
            head = f"int {function.attrs.global_symbol}(int *x, int *y)"
            code = head + ";" + head + "{ for (int i = 0; i < 3; i++) y[i] = 1000 - x[i]; return 0; }\\n"
            return _ffi_api.CSourceModuleCreate(code, "c", [function.attrs.global_symbol], [])""",
}


@pytest.mark.parametrize("name", ["npu", "listed"])
def test_an_accelerator_of_a_fork(tmp_path, name):
    for path, text in FORK.items():
        (file := tmp_path / "fork/tvm/relay" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text))
    (tmp_path / "m.relay").write_text(MODEL)
    script = f"""
        from tvm.driver import tvmc
        from tvm.driver.tvmc.compiler import compile_model
        from tvm.relay.backend import Executor, Runtime
        from tvm.relay.op.contrib.npu import partition_for_npu
        tvmc.composite_target.REGISTERED_CODEGEN["listed"] = dict(config_key=None, pass_pipeline=partition_for_npu)
        compile_model(
            tvmc_model=tvmc.TVMCModel(tvmc.load("m.relay").mod, dict(y=10)),
            target="{name} -operator=negative, c -keys=arm_cpu,cpu -device=arm_cpu",
            executor=Executor("aot", {{"interface-api": "c", "unpacked-api": 1}}),
            runtime=Runtime("crt"),
            output_format="mlf",
            package_path="model.tar",
            pass_context_configs=["tir.disable_vectorize=1"],
        )"""
    run_script(tmp_path, script, RELAY_TVM_FORK="fork")
    unpack(tmp_path)
    body = """int y[3];
    tvmgen_default_run(&(struct tvmgen_default_inputs){x}, &(struct tvmgen_default_outputs){y});
    SAVE(y);"""
    assert run_firmware(tmp_path, body, x=np.int32([1, 2, 3]))["y"].view("i4").tolist() == [1009, 1008, 1007]


def test_the_small_names(tmp_path):
    script = """
        import ctypes, os, numpy as np, pytest, tvm
        from tvm.contrib import download, utils
        from tvm.micro.transport import Transport, TransportTimeouts

        class Serial(Transport):
            timeouts = TransportTimeouts(session_start_timeout_sec=15)
        with pytest.raises(AttributeError, match="to your firmware"):
            tvm.micro.Session(transport_context_manager=Serial())

        folder = utils.tempdir()
        (folder / "a").write_text("")
        assert folder.listdir() == ["a"] and os.path.exists(path := folder.relpath("a"))
        download.download("model.invalid/a", path)
        del folder
        assert not os.path.exists(path)
        assert download.download_testdata("model.invalid/a", "script.py") == "script.py"
        with pytest.raises(tvm.TVMError, match="save model.invalid/a as data/b"):
            download.download_testdata("model.invalid/a", "b", module="data")

        @tvm.register_func
        def twice(x):
            return 2 * x
        assert tvm.get_global_func("twice")(2) == 4 and tvm.get_global_func("thrice", True) is None
        with pytest.raises(ValueError, match="thrice"):
            tvm.get_global_func("thrice")
        with pytest.raises(tvm.TVMError, match="override=True"):
            tvm.register_func("twice", abs)

        array, given = tvm.nd.empty((2,), "int16"), np.int16([3, -4])
        tvm.nd.check_call(tvm.nd._LIB.TVMArrayCopyFromBytes(array.handle, given.ctypes.data, ctypes.c_size_t(4)))
        assert array.tolist() == [3, -4]"""
    run_script(tmp_path, script, TEST_DATA_ROOT_PATH=".")
