"""Whole programs on a CUDA target: regions, plans, weights, faults and the tensors that come and go."""

import gc
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from support import assert_close, compile_main, run

import relay
from relay.codegen.plan import Launch
from relay.codegen.rules import RULES
from relay.cuda import backend, loaded_plan
from relay.cuda.tensors import DeviceTensor

random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape).astype("float32")


@pytest.fixture
def plans(monkeypatch):
    """The plans that have been made."""
    made, lower = [], backend.lower_region
    monkeypatch.setattr(backend, "lower_region", lambda *args: made.append(lower(*args)) or made[-1])
    return made


@pytest.fixture
def transfers(device, monkeypatch):
    """The size in bytes of each copy between host and device."""
    sizes = {"up": [], "down": []}
    upload, download = device.upload, device.download
    monkeypatch.setattr(device, "upload", lambda at, array: (sizes["up"].append(array.nbytes), upload(at, array)))
    monkeypatch.setattr(device, "download", lambda array, at: (sizes["down"].append(array.nbytes), download(array, at)))
    return sizes


SCALED = "def @main(%x: Tensor[(?, 8), float32], %w: Tensor[(8), float32]) { %x * exp(%w) }"


def test_a_plan_is_made_once_for_each_shape(target, plans):
    main, w = compile_main(SCALED, target=target), floats(8)
    for rows in (3, 5, 3, 0, 5):
        x = floats(rows, 8)
        assert_close(main(x, w), x * np.exp(w))
    assert len(plans) == 3


def test_an_array_changed_in_place_is_read_again(target):
    main, x, w = compile_main(SCALED, target=target), floats(3, 8), floats(8)
    first, expected = main(x, w), x * np.exp(w)
    w += 1
    assert_close(main(x, w), x * np.exp(w))
    assert_close(first, expected)


def test_weights_are_uploaded_and_folded_once(target, plans, transfers):
    x, w = floats(3, 8), floats(8)
    main, expected = compile_main(SCALED, target=target, params={"w": w}), x * np.exp(w)
    w += 1
    for _ in range(3):
        assert_close(main(x), expected)
    assert transfers["up"] == [w.nbytes] + [x.nbytes] * 3
    assert [(len(plan.setup), len(plan.steps)) for plan in plans] == [(1, 1)]
    assert_close(main(x, w=w), x * np.exp(w))
    assert_close(main(x), expected)


def test_one_function_serves_several_weights(target, plans):
    text = """def @main(%x: Tensor[(3, 8), float32], %v: Tensor[(8), float32], %w: Tensor[(8), float32]) {
                let %f = fn (%x: Tensor[(3, 8), float32], %w: Tensor[(8), float32]) { %x * exp(%w) };
                (%f(%x, %v), %f(%x, %w), %f(%x, %v))
              }"""
    x, v, w = floats(3, 8), floats(8), floats(8)
    assert_close(
        compile_main(text, target=target, params={"v": v, "w": w})(x), (x * np.exp(v), x * np.exp(w), x * np.exp(v))
    )
    assert len(plans) == 1


def test_large_constants_are_shared_by_plans(target, transfers):
    table, x = floats(1 << 15), relay.Var("x", relay.TensorType((-1, 1)))
    main = relay.create_executor(target=target).evaluate(relay.Function([x], x + relay.Constant(table)))
    for rows in (1, 2):
        assert_close(main(np.ones((rows, 1), "float32")), np.tile(table + 1, (rows, 1)))
    assert transfers["up"].count(table.nbytes) == 1


def test_a_loop_keeps_its_tensors_on_the_device(target, plans, transfers):
    text = """def @loop(%i: int32, %x: Tensor[(100), float32]) -> Tensor[(100), float32] {
                if (%i < 10) { @loop(%i + 1, %x * 0.5f + cast(%i, dtype="float32")) } else { %x }
              }
              def @main(%x: Tensor[(100), float32]) { @loop(0, %x) }"""
    expected = x = floats(100)
    for i in range(10):
        expected = expected / 2 + i
    assert_close(run(text, x, target=target), expected)
    assert transfers["up"].count(400) == transfers["down"].count(400) == 1
    assert len(plans) == 2


def test_data_values_references_and_closures_hold_device_tensors(target):
    text = """type Chain { Link(float32, Chain), End }
              def @total(%chain: Chain) -> float32 {
                match (%chain) { Link(%x, %rest) => %x + @total(%rest), End => 0f }
              }
              def @main(%x: float32) {
                let %square = %x * %x;
                let %cell = ref(%square + 1f);
                let %bump = fn () { ref_write(%cell, ref_read(%cell) + %square) };
                let %before = ref_read(%cell);
                %bump();
                let %chain = Link(%before, Link(ref_read(%cell), End));
                (@total(%chain), %chain)
              }"""
    total, chain = run(text, 3, target=target)
    assert (total, chain.fields[0], chain.fields[1].fields[0]) == (29, 10, 19)


def test_straight_functions_are_fused_with_their_callers(target, plans):
    text = """def @twice(%x: Tensor[(8), float32]) { let %y = %x + %x; %y }
              def @main(%x: Tensor[(8), float32]) {
                %f = fn (%p: Tensor[(8), float32], Primitive=1) { nn.relu(@twice(%p)) };
                @twice(%f(%x)) - %x
              }"""
    x = floats(8)
    assert_close(run(text, x, target=target), 4 * np.maximum(x, 0) - x)
    assert [len(plan.steps) for plan in plans] == [1]


def test_inlining_keeps_effects_and_checks_of_shapes(target):
    text = """def @first(%x: Tensor[(2), float32], %unused: ()) { negative(%x) }
              def @main(%x: Tensor[(?), float32]) {
                let %cell = ref(0); let %y = @first(%x, ref_write(%cell, 1)); (%y, ref_read(%cell))
              }"""
    assert_close(run(text, [1, 2], target=target), ([-1, -2], 1))
    with pytest.raises(relay.RelayError, match=r"test.relay:3:.*must be Tensor\[\(2\), float32\]"):
        run(text, [1, 2, 3], target=target)


def test_inlining_is_bounded():
    lines = [f"def @f{n + 1}(%x: float32) -> float32 {{ @f{n}(@f{n}(%x)) }}" for n in range(60)]
    text = "\n".join(["def @f0(%x: float32) { -%x }", *lines, "def @main(%x: float32) { @f1(%x) }"])
    assert run(text, 2, target="cuda-sim") == 2


def test_a_plan_is_made_for_each_value_that_decides_a_shape(target, plans):
    main = compile_main(
        "def @main(%x: Tensor[(12), float32], %n: Tensor[(2), int32]) { -dyn.reshape(%x, %n + %n) }", target=target
    )
    x = floats(12)
    for half in ([1, 3], [3, 1], [1, 3]):
        assert_close(main(x, half), -x.reshape(2 * half[0], 2 * half[1]))
    assert len(plans) == 3


def test_arithmetic_on_shapes_needs_no_round_trip(target, plans, transfers):
    text = """def @main(%x: Tensor[(?, 4), float32]) {
                %y = exp(%x);
                dyn.reshape(%y, reverse(shape_of(%y, dtype="int32"), axis=0)) + 1f
              }"""
    x = floats(3, 4)
    assert_close(run(text, x, target=target), np.exp(x).reshape(4, 3) + 1)
    assert (len(plans), transfers["down"]) == (1, [x.nbytes])


def test_a_host_fallback_is_announced_once(target, caplog):
    main = compile_main("def @main(%x: Tensor[(5), float32]) {\n argwhere(%x - 1f) * 2 }", target=target)
    with caplog.at_level(logging.WARNING):
        assert_close(main([1, 0, 1, 3, 4]), [[2], [6], [8]])
        assert_close(main([0, 1, 1, 1, 1]), [[0]])
    assert caplog.messages == ["test.relay:2:2: argwhere has no CUDA kernel here, so it runs on the host"]


def test_a_host_call_runs_between_the_launches_of_one_plan(target, plans, monkeypatch):
    monkeypatch.delitem(RULES.entries, "cos")
    x = floats(7)
    assert_close(
        run("def @main(%x: Tensor[(7), float32]) { exp(cos(%x + 1f)) }", x, target=target), np.exp(np.cos(x + 1))
    )
    assert [[isinstance(step, Launch) for step in plan.steps] for plan in plans] == [[True, False, True]]


@pytest.mark.parametrize("result", ["%q + 1", "let %unused = %q; %x + %y"])
def test_a_fault_is_the_interpreters_own_error(target, result):
    text = f"def @main(%x: Tensor[(2), int32], %y: Tensor[(2), int32]) {{\n  %q = %x / %y;\n  {result} }}"
    with pytest.raises(relay.RelayRuntimeError) as expected:
        run(text, [4, 4], [2, 0])
    main = compile_main(text, target=target)
    with pytest.raises(relay.RelayRuntimeError, match=r"test.relay:2:") as raised:
        main([4, 4], [2, 0])
    assert str(raised.value) == str(expected.value)
    assert_close(main([4, 4], [2, 1]), run(text, [4, 4], [2, 1]))


def test_shapes_that_do_not_fit_are_a_located_error(target):
    text = "def @main(%x: Tensor[(?), float32], %y: Tensor[(?), float32]) {\n  exp(\n  add(%x, %y)) }"
    with pytest.raises(relay.RelayRuntimeError, match=r"test.relay:3:3: add"):
        run(text, floats(2), floats(3), target=target)


def test_large_tensors_are_used_where_they_lie(target, device, monkeypatch):
    monkeypatch.setattr(loaded_plan, "_IN_PLACE_BYTES", 64)
    main = compile_main(
        "def @main(%x: Tensor[(4, 8), float32]) { %y = -%x; (%y, reshape(%y, newshape=[32]), %x) }", target=target
    )
    arrays = [floats(4, 8) for _ in range(3)]
    results = [main(DeviceTensor.from_dlpack(device, DeviceTensor.from_host(device, x))) for x in arrays]
    for x, result in zip(arrays, results):
        assert_close(result, (-x, -x.ravel(), x))
        assert_close(main(x), (-x, -x.ravel(), x))
    assert len({tensor.address for result in results for tensor in result}) == 9


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool", "int64", "uint8"])
def test_pytorch_tensors_come_and_go_without_a_copy(target, device, dtype, transfers):
    if target == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x = torch.arange(7, device="cuda" if target == "cuda" else "cpu").to(getattr(torch, dtype))[1:].view(2, 3)
    given = x if target == "cuda" else DeviceTensor.from_dlpack(device, x)
    result = run(f"def @main(%x: Tensor[(2, 3), {dtype}]) {{ transpose(%x) }}", given, target=target)
    shared, address = torch.from_dlpack(result), result.address
    del result
    gc.collect()
    assert torch.equal(shared, x.T) and shared.data_ptr() == address
    assert transfers == {"up": [], "down": []}


def test_a_device_tensor_is_checked_like_any_input(target, device):
    x = DeviceTensor.from_host(device, floats(3, 7))
    with pytest.raises(relay.RelayTypeError, match=r"%x must be .* is Tensor\[\(3, 7\), float32\]"):
        run(SCALED, x, floats(8), target=target)
    assert_close(run("def @main(%x: Tensor[(3, 7), float32]) { -%x }", x, target="cpu"), -x.numpy())
    with pytest.raises(relay.RelayError, match="not contiguous"):
        DeviceTensor.from_dlpack(
            device, type("Transposed", (), {"__dlpack__": lambda *_, **__: floats(2, 3).T.__dlpack__()})()
        )


def test_a_result_that_a_caller_changes_is_read_again():
    main = compile_main("def @main(%x: Tensor[(4), float32]) { %x + 1f }", target="cuda-sim")
    result = main(DeviceTensor.from_host(main.machine.backend.device, np.zeros(4, "float32")))
    assert_close(main(result), [2] * 4)
    torch.from_dlpack(result).fill_(7)
    assert_close(main(result), [8] * 4)


def test_threads_may_share_a_function(target):
    w, inputs = floats(8), [floats(3, 8) for _ in range(16)]
    main = compile_main(SCALED, target=target, params={"w": w})
    with ThreadPoolExecutor(4) as pool:
        assert_close(tuple(pool.map(main, inputs)), tuple(x * np.exp(w) for x in inputs))


def test_tf32_is_used_only_on_request(target, device):
    if device.chip.capability < 80:
        pytest.skip("TF32 needs sm_80")
    text = "def @main(%x: Tensor[(64, 64), float32], %w: Tensor[(64, 64), float32]) { nn.dense(%x, %w) }"
    x, identity = np.full((64, 64), 1 + 2**-12, "float32"), np.eye(64, dtype="float32")
    np.testing.assert_array_equal(compile_main(text, target=target)(x, identity), x)
    np.testing.assert_array_equal(compile_main(text, target=target, tf32=True)(x, identity), np.ones_like(x))


def test_memory_that_no_device_has_is_an_error(device):
    with pytest.raises(relay.RelayRuntimeError, match="out of memory"):
        DeviceTensor.empty(device, relay.TensorType((1 << 58,)))


DROPPED = {
    "straight": "def @main(%x: T, %w: T) { (%x * exp(%w), sort(%x)) }",
    "global recursion": """def @f(%n: int32, %x: T) -> T { if (%n == 0) { %x } else { @f(%n - 1, tanh(%x)) } }
        def @main(%x: T, %w: T) { @f(3, %x + %w) }""",
    "local recursion": """def @main(%x: T, %w: T) {
        let %y = %x + %w;
        let %f = fn (%n: int32) -> T { if (%n == 0) { %y } else { %f(%n - 1) * %w } };
        %f(3) }""",
    "closure and data": "def @main(%x: T, %w: T) { let %r = ref(-%x); (Some(%x + %w), fn () { ref_read(%r) * %w }) }",
    "recursion by reference": """def @main(%x: T, %w: T) {
        let %y = %x + %w;
        let %r = ref(fn (%n: int32) { %y });
        ref_write(%r, fn (%n: int32) { let %f = ref_read(%r); if (%n == 0) { %y } else { %f(%n - 1) * %w } });
        let %g = ref_read(%r);
        %g(2) }""",
    "omitted constant": "def @main(%x: T, %w: T) { %x * %w + meta[relay.Constant][0] /* ty=T */ }",
    "fault": 'def @main(%x: T, %w: T) { %x + cast(1 / cast(%w * 0f, dtype="int32"), dtype="float32") }',
}


@pytest.mark.parametrize("front", ["executor", "graph", "vm"])
@pytest.mark.parametrize("program", DROPPED)
def test_a_dropped_executor_frees_its_memory_without_the_cycle_collector(target, device, program, front, monkeypatch):
    held, allocate, free = set(), device.allocate, device.free
    monkeypatch.setattr(device, "allocate", lambda nbytes: (held.add(at := allocate(nbytes)), at)[1])
    monkeypatch.setattr(device, "free", lambda at: (held.discard(at), free(at)))
    monkeypatch.setattr(gc, "enable", lambda: None)
    module = relay.parse(re.sub(r"\bT\b", "Tensor[(8), float32]", DROPPED[program]))
    params = {"w": floats(8), "meta[relay.Constant][0]": floats(8)}

    def use():
        built = relay.build(module, target, params=params)
        if front == "executor":
            function = relay.create_executor(mod=module, target=target, params=params).evaluate()
        else:
            function = relay.VirtualMachine(built).run if front == "vm" else relay.GraphModule(built["default"]()).run
        for _ in range(2):
            with pytest.raises(relay.RelayRuntimeError) if program == "fault" else nullcontext():
                function(x=floats(8))
        assert held

    gc.disable()
    try:
        use()
        assert not held
    finally:
        monkeypatch.undo()
        gc.enable()


def test_set_input_copies_a_device_tensor(target, device):
    module = relay.GraphModule(relay.build(relay.parse("fn (%x: Tensor[(2), float32]) { -%x }"), target)["default"]())
    given = DeviceTensor.from_host(device, np.float32([1, 2]))
    module.set_input("x", given)
    device.upload(given.address, np.float32([7, 7]))
    module.run()
    assert module.get_output(0).numpy().tolist() == [-1, -2]
