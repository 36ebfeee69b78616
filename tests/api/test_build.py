"""`relay.build`, `GraphModule` and the VM."""

import numpy as np
import pytest
from support import check

import relay
from relay import graph_executor

PROGRAM = """
def @twice(%x: int32) { %x * 2 }
def @main(%x: Tensor[(2), float32], %w: Tensor[(2), float32], %n: int8) { (%x * %w, (%x + %w, %n)) }
"""
WEIGHTS = {"w": np.float32([2, 3])}


def loaded(target="llvm"):
    return graph_executor.GraphModule(relay.build(relay.parse(PROGRAM), target, params=WEIGHTS)["default"](relay.cpu()))


def outputs(module):
    return [module.get_output(n).numpy().tolist() for n in range(module.get_num_outputs())]


@pytest.mark.parametrize(
    "target", ["llvm", relay.Target("llvm -mcpu=skylake", host="llvm"), {"cpu": "llvm"}, None, "cuda-sim"], ids=str
)
def test_inputs_go_by_name_or_position_and_outputs_are_flat(target):
    module = loaded(target)
    module.set_input("x", relay.nd.array(np.float32([1, 10])))
    module.set_input(1, np.int8(7))
    module.run()
    assert outputs(module) == [[2, 30], [3, 13], 7]


def test_weights_are_no_inputs_but_can_be_replaced():
    module = loaded()
    assert (module.get_num_inputs(), module.get_input_index("n"), module.get_input_index("w")) == (2, 1, -1)
    assert module.get_input_info() == ({"x": (2,), "n": ()}, {"x": "float32", "n": "int8"})
    assert module.get_input("w").tolist() == [2, 3]
    module.load_params(relay.save_param_dict({"w": np.float32([5, 5]), "unused": np.float32(0)}))
    module.run(x=[1, 2], n=0)
    assert outputs(module)[0] == [5, 10]


def test_inputs_and_weights_are_copied_when_they_are_given():
    x, w = np.float32([1, 1]), np.float32([2, 3])
    graph, lib, params = relay.build(relay.parse(PROGRAM), "llvm", params={"w": w})
    w[:] = 0
    module = graph_executor.create(graph, lib, relay.cpu())
    module.set_input(x=x, n=0, **params)
    x[:] = 0
    module["run"]()
    out = relay.nd.empty((2,))
    assert module.get_output(0, out) is out and out.tolist() == [2, 3]


def test_writing_to_an_input_sets_it():
    module = loaded()
    x = module.get_input("x")
    assert x.tolist() == [0, 0]
    module.run(x=[7, 7], n=1)
    first = module.get_output(0)
    x.copyfrom(np.float32([1, 2]))
    module.get_input("w")[0] = 10
    module.get_input("n").copyfrom(np.int8(4))
    before = module.get_output(2)
    module.run()
    assert outputs(module) == [[10, 6], [11, 5], 4]
    assert (first.tolist(), before, WEIGHTS["w"].tolist()) == ([14, 21], 1, [2, 3])
    assert len(module.module.time_evaluator("run", relay.cpu(), number=1, repeat=2)().results) == 2


def test_an_array_is_rounded_to_its_dtype_but_never_wrapped():
    module = loaded()
    module.run(x=np.float64([0.1, 1]), n=np.array(100))
    assert module.get_input("x").dtype == "float32" and outputs(module)[2] == 100
    for name, value in ("n", np.array(300)), ("n", np.array(0.5)), ("x", np.float64([1e300, 0])):
        with pytest.raises(relay.RelayTypeError, match=f"%{name} must be"):
            module.set_input(name, value)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda module: module.run(x=[1, 2]), "the input n has not been set"),
        (lambda module: module.get_output(0), "run the model first"),
        (lambda module: module.set_input("xx", 0), "did you mean x"),
        (lambda module: module.set_input(2, 0), "no input 2, of 2"),
        (lambda module: module.set_input("x", np.zeros(3)), r"must be Tensor\[\(2\)"),
        (lambda module: module.run(x=[1, 2], n=0) or module.get_output(3), "no output 3"),
        (lambda module: module.run(x=[1, 2], n=0) or module.get_output(0, np.zeros(2)), "out must be"),
        (lambda module: module.benchmark(relay.cpu(), repeat=0), "at least 1"),
        (lambda module: relay.Target("llvm 'x"), "cannot read the target"),
        (lambda module: relay.Target(3), "has no kind"),
        (lambda module: relay.build(relay.parse(PROGRAM), ["llvm", "cuda"]), "runs on one target"),
        (lambda module: relay.vm.VMCompiler().get_exec(), "call lower first"),
        (lambda module: graph_executor.GraphModule("model.so"), "is made from relay.build"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(relay.RelayError, match=message):
        misuse(loaded())


def test_there_is_no_llvm_module_or_bytecode():
    mod = relay.parse(PROGRAM)
    for ask in (
        lambda: relay.build(mod).get_lib().get_source(),
        lambda: relay.vm.compile(mod, "llvm").save(),
    ):
        with pytest.raises(relay.RelayError, match="no LLVM module or bytecode"):
            ask()
    with pytest.raises(AttributeError, match="no LLVM module or bytecode"):
        _ = relay.vm.compile(mod).bytecode


def test_building_checks_types():
    with pytest.raises(relay.RelayTypeError, match=r"bad\.relay:1"):
        relay.build(relay.parse("def @main() { 1 + 1f }", "bad.relay"))


def test_the_vm_runs_any_global():
    vm = relay.VirtualMachine(relay.vm.compile(relay.parse(PROGRAM), "llvm", params=WEIGHTS), relay.cpu())
    assert vm.invoke("twice", 21) == 42
    assert vm.run([1, 1], n=4)[1][1] == 4
    vm.set_one_input("main", "n", 5)
    vm.invoke_stateful("main")
    assert [each.tolist() for each in vm.get_outputs()] == [[2, 3], [3, 4], 5]
    timing = vm.benchmark(relay.cpu(), repeat=3, number=1)
    assert len(timing.results) == 3 and 0 < timing.min <= timing.median <= timing.max


def test_the_vm_in_steps():
    compiler, mod = relay.vm.VMCompiler(), relay.parse(PROGRAM)
    compiler.set_params(WEIGHTS)
    assert len(compiler.optimize(mod, "llvm")[0]["main"].params) == 2
    compiler.lower(mod, "llvm")
    compiler.codegen()
    executable = compiler.get_exec()
    assert (executable.globals, executable.get_function_params("main")) == (["twice", "main"], ["x", "n"])
    out = relay.nd.empty((), "int32")
    relay.VirtualMachine(executable, relay.cpu()).invoke_with_outputs("twice", {"x": 4}, [out])
    assert out == 8


def test_whether_a_device_exists():
    assert relay.cpu().exist and not relay.device("cuda", 999).exist


def test_inputs_of_one_name_go_by_position():
    first, second = relay.var("x", "int32"), relay.var("x", "int32")
    assert relay.VirtualMachine(relay.vm.compile(relay.Function([first, second], first - second))).run(5, 3) == 2


def test_a_target_keeps_its_options():
    target = relay.Target("llvm -device=arm_cpu -mattr=+neon,+dotprod -num-cores=4", host="llvm")
    assert (target.kind.name, target.keys, target.mattr) == ("llvm", ["arm_cpu", "cpu"], ["+neon", "+dotprod"])
    assert relay.Target(str(target)).attrs == target.attrs == relay.Target(target.export()).attrs
    assert target.attrs["num-cores"] == 4 and target.host.kind.name == "llvm"
    gpu = relay.Target('{"kind": "cuda", "arch": "sm_75"}')
    assert (str(gpu.kind), gpu.arch, gpu.keys) == ("cuda", "sm_75", ["cuda", "gpu"])
    with relay.Target("cuda-sim") as current:
        assert relay.Target.current() is current and relay.build(relay.parse(PROGRAM)).target == "cuda-sim"
    assert relay.Target.current() is None


def test_the_vm_takes_no_input_from_an_earlier_call():
    vm = relay.VirtualMachine(relay.vm.compile(relay.parse("def @main(%x: int32, %y: int32) { %x + %y }")))
    for call in lambda: vm.run(2), lambda: vm.run(x=2), lambda: vm.run(2, z=100), lambda: vm.invoke("main", 2):
        assert vm.run(1, 100) == vm.run() == 101
        with pytest.raises(relay.RelayError, match="the input y has not been set"):
            call()
    vm.set_one_input("main", "y", 5)
    assert vm.run() == 7


def test_a_device_has_dlpacks_number():
    kinds = relay.nd.Device
    assert kinds.STR2MASK["llvm"] == kinds.kDLCPU == relay.cpu().device_type == 1
    gpu = relay.device(kinds.kDLCUDA, 1)
    assert (repr(gpu), kinds.MASK2STR[gpu.device_type], gpu.sync()) == ("cuda(1)", "cuda", None)


def test_optimize_binds_folds_and_fuses():
    mod = check("def @main(%x: float32, %w: float32) { negative(%x) * (%w + 1f) }")
    optimized, left = relay.optimize(mod, "llvm", {"w": np.float32(2)})
    assert left == {} and len(mod["main"].params) == 2
    assert optimized["main"].body.op.attrs["Primitive"] and "add" not in str(optimized)
    assert relay.create_executor(mod=optimized).evaluate()(np.float32(5)) == -15
    with pytest.raises(relay.RelayError, match="a module is needed, not a tuple"):
        relay.optimize((mod, {}))
