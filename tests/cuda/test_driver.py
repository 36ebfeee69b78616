"""The calls that reach the driver. The first test runs the others, and those of the run-time, against the stand-in."""

import gc
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, assert_close, compile_main, run_python

import relay
from relay.cuda import loaded_plan, memory, nvrtc
from relay.cuda.targets import open_device
from relay.cuda.tensors import DeviceTensor
from relay.ir import dtypes
from relay.runtime.probes import measure_run
from relay.runtime.targets import create_backend

HERE = Path(__file__).parent
CHAIN = "def @main(%x: Tensor[(?, 8), float32]) { sum(nn.softmax(%x, axis=1), axis=[0]) }"
NEGATE = "def @main(%x: Tensor[(?), float32]) { -%x }"
SCALE = "def @main(%x: Tensor[(4), float32], %w: Tensor[(4), float32]) { %x * exp(%w) }"
X = np.zeros((4, 8), "float32")


def test_everything_passes_against_the_stand_in():
    path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT / "tests" / "helpers")])
    files = [f"{__file__}::TestWithStandIn", str(HERE / "test_runtime.py")]
    finished = run_python(
        "-m", "pytest", "-q", "-p", "stand_in_driver", *files, PYTHONPATH=path, cwd=ROOT, RELAY_TEST_TARGET="cuda"
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.parametrize(
    ("preparation", "complaint"),
    [("pass", "the target cuda (needs|finds)"), ("sys.modules['cuda.bindings'] = None", "its `cuda` extra")],
)
def test_what_is_missing_is_named(preparation, complaint):
    check = f"pytest.raises(relay.RelayError, relay.create_executor, target='cuda').match({complaint!r})"
    finished = run_python("-c", f"import sys, pytest, relay; {preparation}; {check}", cwd=ROOT, CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 0, finished.stderr


def test_tests_that_are_meant_for_a_gpu_fail_without_one():
    arguments = ("-m", "pytest", "-q", str(HERE / "test_simulator.py"))
    finished = run_python(*arguments, cwd=ROOT, RELAY_TEST_TARGET="cuda", CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 1 and "the target cuda" in finished.stdout + finished.stderr


def compiled(text=CHAIN, **options):
    return compile_main(text, target="cuda", **options)


def on_gpu(array, index=0):
    return DeviceTensor.from_host(open_device("cuda", index), array)


class TestWithStandIn:
    __test__ = "stand_in_driver" in sys.modules

    def test_a_later_call_is_one_graph_launch_and_two_copies(self, stand_in):
        main = compiled()
        main(X)
        assert stand_in.calls["cuGraphAddKernelNode"] >= 2
        before = stand_in.calls.copy()
        assert_close(main(X + 1), np.full(8, 0.5))
        calls = {name: count for name, count in (stand_in.calls - before).items() if "Ctx" not in name}
        assert calls == {"cuMemcpyHtoD": 1, "cuGraphLaunch": 1, "cuMemcpyDtoDAsync": 1, "cuMemcpyDtoH": 1}

    def test_a_profile_times_each_kernel_on_the_device(self, stand_in):
        module = relay.transform.InferType()(relay.parse(CHAIN))
        result, costs = measure_run(module, {"x": X}, create_backend("cuda"), None)
        assert_close(result, np.full(8, 0.5))
        assert len(costs.kernels) >= 2 and {(cost.total, cost.runs) for cost in costs.kernels.values()} == {(25e-5, 1)}
        assert not any(kind == "event" for kind, _ in stand_in.objects)

    def test_steady_calls_build_and_allocate_nothing_whatever_buffers_come(self, stand_in, monkeypatch):
        monkeypatch.setattr(loaded_plan, "_IN_PLACE_BYTES", 16)
        main, inputs = compiled(NEGATE), [on_gpu(np.full(4, n, "float32")) for n in range(20)]
        main(inputs[0])
        before = stand_in.calls.copy()
        for n, x in 2 * list(enumerate(inputs)):
            assert_close(main(x), [-n] * 4)
        calls = {name for name in stand_in.calls - before if "Ctx" not in name and "Synchronize" not in name}
        assert calls == {"cuGraphExecKernelNodeSetParams", "cuGraphLaunch", "cuMemcpyDtoH"}
        kept = [main(x) for x in inputs]
        assert [result.numpy()[0] for result in kept] == [-n for n in range(20)]
        assert not (stand_in.calls - before)["cuGraphCreate"]

    def test_everything_goes_back_with_the_executor_and_its_results(self, stand_in):
        main = compiled(SCALE, params={"w": X[0, :4]})
        result = main(on_gpu(X[0, :4] + 2))
        main(X[0, :4])
        del main
        gc.collect()
        assert {kind for kind, _ in stand_in.objects} == {"context"} and list(stand_in.blocks) == [result.address]
        assert_close(result, [2] * 4)
        del result
        assert not stand_in.used

    def test_an_executor_keeps_a_bounded_number_of_spare_bytes(self, stand_in, monkeypatch):
        monkeypatch.setattr(memory, "SPARE_BYTES", 3 * 1024)
        main, x = compiled(NEGATE), on_gpu(np.ones(256, "float32"))
        results = [main(x) for _ in range(10)]
        held = stand_in.used
        del results
        assert held - stand_in.used == 7 * 1024

    def test_weights_on_the_device_are_copied_before_evaluate_returns(self, stand_in):
        w = on_gpu(zeros := np.zeros(4, "float32"))
        w.device.synchronize()
        main = compiled(SCALE, params={"w": w})
        stand_in.view(w.address, zeros)[:] = 5  # As another stream could, at once.
        assert_close(main([1, 2, 3, 4]), [1, 2, 3, 4])

    @pytest.mark.parametrize("declared", [None, 7])
    @pytest.mark.parametrize("afterwards", ["reused", "freed"])
    def test_a_dropped_result_outlasts_its_consumers_work(self, stand_in, declared, afterwards):
        main, ones, seen = compiled(NEGATE), np.ones(4, "float32"), []
        first, second = on_gpu(ones), on_gpu(2 * ones)
        result = main(first)
        capsule, address = result.__dlpack__(stream=declared), result.address
        stand_in.defer(7, lambda: seen.extend(stand_in.view(address, ones)))
        del result, capsule
        if afterwards == "reused":
            assert main(second).address == address
        else:
            del main
            gc.collect()
        stand_in.finish(7)
        assert seen == [-1] * 4

    def test_every_status_is_checked(self, stand_in):
        """Each function that a first call uses fails in turn."""
        from relay.cuda.driver import Gpu

        before = stand_in.calls.copy()
        Gpu(0)
        opening = set(stand_in.calls - before)
        for name in opening:
            stand_in.failing = {name: "UNKNOWN"}
            with pytest.raises(relay.RelayError, match=f"{name} failed with CUDA_ERROR_UNKNOWN"):
                Gpu(0)
        stand_in.failing, before = {}, stand_in.calls.copy()
        main = compiled(NEGATE)
        main(np.ones(300_000, "float32"))
        running = set(stand_in.calls - before) - {"cuCtxPopCurrent"}
        assert len(opening) >= 7 and len(running) >= 11
        for number, name in enumerate(sorted(running), 1):
            stand_in.failing = {name: "UNKNOWN"}
            with pytest.raises(relay.RelayError, match=f"{name.removesuffix('WithFlags')} failed with CUDA_ERROR_UNK"):
                compiled(NEGATE)(np.ones(300_000 + 64 * number, "float32"))
        stand_in.failing = {}
        assert_close(main([1, 2]), [-1, -2])

    def test_old_plans_make_room_before_memory_runs_out(self, stand_in):
        main = compiled("def @main(%x: Tensor[(?), float32]) { sum(%x) }")
        stand_in.capacity = stand_in.used + 100_000
        for size in (15_000, 16_000, 17_000):
            assert main(np.ones(size, "float32")) == size
        with pytest.raises(relay.RelayRuntimeError, match=r"GPU 0 \(Stand-in\) is out of memory"):
            main(np.ones(30_000, "float32"))
        assert main(np.ones(15_000, "float32")) == 15_000

    def test_running_out_of_memory_for_code_makes_room_too(self, stand_in):
        main = compiled(NEGATE)
        main(np.ones(20_000, "float32"))
        stand_in.capacity, before = stand_in.used + 1024, stand_in.calls.copy()
        assert_close(main([1, 2]), [-1, -2])
        assert (stand_in.calls - before)["cuModuleLoadData"] == 2

    def test_each_gpu_gets_kernels_for_its_own_chip(self, stand_in):
        chip = open_device("cuda", 1).chip
        assert (chip.arch, chip.multiprocessors, chip.shared_bytes) == ("sm_75", 30, 65536)
        text = "def @main(%x: Tensor[(32, 32), bfloat16]) { nn.dense(%x, %x) }"
        x = np.eye(32).astype(dtypes.to_numpy("bfloat16"))
        for index in (0, 1):
            assert_close(compiled(text, device=relay.device("cuda", index))(x), x)

    def test_pytorch_exports_from_a_gpu_that_is_not_its_current_one(self, stand_in, monkeypatch):
        current, held = [torch.device("cuda", 0)], on_gpu(X, 1)

        @contextmanager
        def switch(device):
            current.append(device)
            yield
            current.pop()

        class OnSecondGpu(torch.Tensor):
            """PyTorch's own check, since a build without CUDA cannot make such a tensor."""

            device, is_cuda, __dlpack_device__ = torch.device("cuda", 1), True, held.__dlpack_device__

            def __dlpack__(self, *, stream):
                if self.device != current[-1]:
                    raise BufferError("Can't export tensors on a different CUDA device index.")
                return held.__dlpack__(stream=stream)

        monkeypatch.setattr(torch.cuda, "device", switch)
        result = compiled(device=relay.device("cuda", 1))(OnSecondGpu())
        assert result.__dlpack_device__() == (2, 1) and len(current) == 1
        assert_close(result, np.full(8, 0.5))

    def test_another_librarys_tensor_is_borrowed(self, stand_in):
        class Foreign:
            def __init__(self, tensor):
                self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

        given = Foreign(on_gpu(X))
        uploaded = stand_in.uploaded
        result = compiled()(given)
        assert (result.__dlpack_device__(), stand_in.uploaded) == ((2, 0), uploaded)
        assert_close(result, np.full(8, 0.5))

    def test_a_missing_gpu_and_an_old_driver_are_named(self, stand_in):
        with pytest.raises(relay.RelayError, match="there is no GPU 2: the driver finds 2 GPUs"):
            relay.create_executor(device=relay.device("cuda", 2))
        major = nvrtc.get_version()[0]
        stand_in.driver_version = 1000 * (major - 1) + 80
        with pytest.raises(relay.RelayError, match=rf"needs a driver for CUDA {major}, not {major - 1}\.8") as raised:
            relay.create_executor(device=relay.device("cuda", 2))
        assert ("`cuda12` extra" in str(raised.value)) == (major == 13)
