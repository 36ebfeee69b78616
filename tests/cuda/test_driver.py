"""The calls that reach the driver. The first test runs the others, and those of the run-time, against the stand-in."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_close

import relay
from relay.cuda.targets import open_device
from relay.cuda.tensors import DeviceTensor

HERE = Path(__file__).parent
CHAIN = "def @main(%x: Tensor[(?, 8), float32]) { sum(nn.softmax(%x, axis=1), axis=[0]) }"
X = np.zeros((4, 8), "float32")


def python(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, cwd=ROOT, capture_output=True, text=True
    )


def test_everything_passes_against_the_stand_in():
    path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(HERE)])
    files = [f"{__file__}::TestWithStandIn", str(HERE / "test_runtime.py")]
    finished = python("-m", "pytest", "-q", "-p", "stand_in_driver", "-k", "not cuda-sim", *files, PYTHONPATH=path)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.parametrize(
    ("preparation", "complaint"),
    [("pass", "the target cuda (needs|finds)"), ("sys.modules['cuda.bindings'] = None", "its `cuda` extra")],
)
def test_what_is_missing_is_named(preparation, complaint):
    check = f"pytest.raises(relay.RelayError, relay.create_executor, target='cuda').match({complaint!r})"
    finished = python("-c", f"import sys, pytest, relay; {preparation}; {check}", CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 0, finished.stderr


def compiled(text=CHAIN):
    return relay.create_executor(mod=relay.parse(text), target="cuda").evaluate()


class TestWithStandIn:
    __test__ = "stand_in_driver" in sys.modules

    def test_a_later_call_is_one_graph_launch_and_two_copies(self, stand_in):
        main = compiled()
        main(X)
        assert stand_in.calls["cuLaunchKernel"] >= 2
        before = stand_in.calls.copy()
        assert_close(main(X + 1), np.full(8, 0.5))
        calls = {name: count for name, count in (stand_in.calls - before).items() if "Ctx" not in name}
        assert calls == {"cuMemcpyHtoD": 1, "cuGraphLaunch": 1, "cuMemcpyDtoDAsync": 1, "cuMemcpyDtoH": 1}

    def test_graphs_and_streams_are_given_back(self, stand_in):
        compiled()(X)
        gc.collect()
        assert {kind for kind, _ in stand_in.objects} == {"context", "module", "function"}

    def test_every_status_is_checked(self, stand_in):
        """Each function that a first call uses fails in turn. A new shape makes every call a first one."""
        from relay.cuda.driver import Gpu

        before = stand_in.calls.copy()
        Gpu(0)
        opening = set(stand_in.calls - before)
        for name in opening:
            stand_in.failing = {name: "UNKNOWN"}
            with pytest.raises(relay.RelayError, match=f"{name} failed with CUDA_ERROR_UNKNOWN"):
                Gpu(0)
        stand_in.failing, before = {}, stand_in.calls.copy()
        main = compiled("def @main(%x: Tensor[(?), float32]) { -%x }")
        main(np.ones(100_000, "float32"))
        running = set(stand_in.calls - before) - {"cuCtxPopCurrent", "cuGraphExecDestroy"}
        assert len(opening) >= 7 and len(running) >= 14
        for number, name in enumerate(sorted(running), 1):
            stand_in.failing = {name: "UNKNOWN"}
            with pytest.raises(relay.RelayError, match=f"{name.removesuffix('WithFlags')} failed with CUDA_ERROR_UNK"):
                main(np.ones(100_000 + 64 * number, "float32"))
        stand_in.failing = {}
        assert_close(main([1, 2]), [-1, -2])

    def test_old_plans_make_room_before_memory_runs_out(self, stand_in):
        main = compiled("def @main(%x: Tensor[(?), float32]) { sum(%x) }")
        gc.collect()
        open_device("cuda")._release_spare_blocks()
        stand_in.capacity = sum(stand_in.blocks.values()) + 100_000
        for size in (15_000, 16_000, 17_000):
            assert main(np.ones(size, "float32")) == size
        with pytest.raises(relay.RelayRuntimeError, match=r"GPU 0 \(Stand-in\) is out of memory"):
            main(np.ones(30_000, "float32"))
        assert main(np.ones(15_000, "float32")) == 15_000

    def test_another_librarys_tensor_is_borrowed(self, stand_in):
        class Foreign:
            def __init__(self, tensor):
                self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

        given = Foreign(DeviceTensor.from_host(open_device("cuda"), X))
        uploaded = stand_in.uploaded
        result = compiled()(given)
        assert (result.__dlpack_device__(), stand_in.uploaded) == ((2, 0), uploaded)
        assert_close(result, np.full(8, 0.5))

    def test_a_missing_gpu_and_an_old_driver_are_named(self, stand_in):
        with pytest.raises(relay.RelayError, match="there is no GPU 1: the driver finds 1 GPU"):
            relay.create_executor(device=relay.device("cuda", 1))
        stand_in.driver_version = 12_080
        with pytest.raises(relay.RelayError, match=r"needs a driver for CUDA 13, not 12\.8"):
            relay.create_executor(device=relay.device("cuda", 1))
