"""What goes into an executor is taken exactly, or refused, and what an executor keeps is its own."""

import logging
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch
from support import compile_main, run

import relay

TARGETS = ["cpu", "cuda-sim"]
OMITTED = "meta[relay.Constant][0]"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("make", [lambda: np.ones(2, "float32"), lambda: torch.ones(2), lambda: [1.0, 1.0]])
def test_params_are_copied_when_the_executor_is_made(make, target):
    module = relay.parse("fn (%w: Tensor[(2), float32], %pair: (Tensor[(2), float32],)) { %w + %pair.0 }")
    weight, field = make(), make()
    executor = relay.create_executor(mod=module, target=target, params={"w": weight, "pair": (field,)})
    weight[0] = field[1] = 7
    assert executor.evaluate()().tolist() == [2, 2]


def test_a_read_only_view_of_changing_memory_is_copied_too():
    memory = np.ones(2, "float32")
    scaled = compile_main("fn (%w: Tensor[(2), float32]) { %w + %w }", params={"w": np.broadcast_to(memory, (2,))})
    memory[:] = 7
    assert scaled().tolist() == [2, 2]


@pytest.mark.parametrize("target", TARGETS)
def test_a_closure_owns_what_it_captured(target):
    given = np.ones(2, "float32")
    text = "fn (%w: Tensor[(2), float32]) { let %row = reshape(%w, newshape=[1, 2]); Some(fn () { %row }) }"
    (kept,) = compile_main(text, target=target)(given).fields
    given[:] = 7
    assert kept().tolist() == [[1, 1]]


def test_a_closure_owns_what_it_stores_later():
    swap = run("""fn () {
      let %r = ref([0f]);
      fn (%new: Tensor[(1), float32]) { let %old = ref_read(%r); ref_write(%r, %new); %old }
    }""")
    given = np.ones(1, "float32")
    swap(given)
    given[:] = 7
    assert swap(given).tolist() == [1]


def test_omitted_constants_belong_to_one_call():
    add = compile_main(f"fn (%x: Tensor[(20000), float32]) {{ sum(tanh(%x)) + {OMITTED} /* ty=float32 */ }}")
    x = np.zeros(20000, "float32")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: float(add(x, **{OMITTED: n})), range(500))) == list(range(500))
    with pytest.raises(relay.RelayError, match="has no data"):
        add(x)


def test_a_closure_keeps_the_omitted_constants_of_the_call_that_made_it():
    make = compile_main(f"fn () {{ fn (%x: float32) {{ %x + {OMITTED} /* ty=float32 */ }} }}")
    first, second = make(**{OMITTED: 10}), make(**{OMITTED: 20})
    assert (first(1), second(1)) == (11, 21)
    assert run("fn (%f: fn (float32) -> float32) { %f(2f) }", first) == 12


def test_threads_may_give_one_function_different_shapes():
    flip = compile_main("fn (%x: Tensor[(?, ?), float32]) { nn.softmax(nn.batch_flatten(%x)) }")
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: flip(np.ones((1, n % 7 + 1), "float32")), range(1000))
    np.testing.assert_allclose([each[0, 0] for each in results], [1 / (n % 7 + 1) for n in range(1000)], 1e-6)


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [("uint64", [1, 2**64 - 1]), ("int64", [-(2**63), 2**53 + 1]), ("int64", [2.0, 2**53 + 1]), ("int4", [-8, 7])],
)
def test_python_integers_arrive_exactly(dtype, numbers):
    assert run(f"fn (%x: Tensor[(2), {dtype}]) {{ %x }}", numbers).tolist() == numbers


@pytest.mark.parametrize(
    ("dtype", "number"),
    [
        *[("float16", 70000), ("float32", 1e39), ("float64", 10**400), ("e4m3_float8", float("inf"))],
        *[("int64", 2**63), ("uint8", -1), ("int32", 0.5), ("int32", float("nan")), ("int4", 8), ("bool", 2)],
    ],
)
def test_a_number_that_the_dtype_cannot_hold_is_refused(dtype, number):
    with pytest.raises(relay.RelayTypeError, match=f"{dtype} cannot hold"):
        run(f"fn (%x: {dtype}) {{ %x }}", number)


def test_floats_are_rounded_and_may_be_infinite():
    result = run("fn (%x: Tensor[(3), float16]) { %x }", [0.1, float("-inf"), float("nan")])
    np.testing.assert_array_equal(result, np.float16([0.1, -np.inf, np.nan]))


def test_one_name_cannot_mean_two_parameters():
    a, b = relay.var("x", shape=()), relay.var("x", shape=())
    module = relay.IRModule.from_expr(a - b)
    assert relay.create_executor(mod=module).evaluate()(5, 3) == 2
    with pytest.raises(relay.RelayError, match="two parameters are called %x"):
        relay.create_executor(mod=module).evaluate()(x=5)
    with pytest.raises(relay.RelayError, match="two parameters are called %x"):
        relay.create_executor(mod=module, params={"x": 5}).evaluate()


@pytest.mark.parametrize(
    ("tensor", "dtype"),
    [
        (torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.bfloat16).T, "bfloat16"),
        (torch.tensor([[1.0, 3.0], [2.0, 4.0]]).to(torch.float8_e4m3fn), "e4m3_float8"),
        (torch.nn.Parameter(torch.tensor([[1.0, 3.0], [2.0, 4.0]])) * 1, "float32"),
        (torch.tensor([[1, 3], [2, 4]], dtype=torch.uint16), "uint16"),
    ],
)
def test_pytorch_tensors_of_any_dtype_are_inputs(tensor, dtype):
    text = f'fn (%x: Tensor[(2, 2), {dtype}]) {{ cast(%x, dtype="float32") }}'
    assert run(text, tensor).tolist() == compile_main(text, params={"x": tensor})().tolist() == [[1, 3], [2, 4]]


def test_names_that_tvm_changed_in_print_are_matched():
    text = """def @f(%xs: float32) { %xs }
    def @main(%v_param_1: float32, %v0: float32, %xs1: float32, %w1: float32) { (%v_param_1, %v0, @f(%xs1), %w1) }"""
    assert compile_main(text, params={"_param_1": 1, "0": 2})(xs=3, w1=4) == (1, 2, 3, 4)
    assert compile_main(text, params={"_param_1": 1, "v_param_1": 9, "0": 2, "xs": 3, "w1": 4})() == (9, 2, 3, 4)
    with pytest.raises(relay.RelayError, match="no input is given for %w1"):
        compile_main(text, params={"_param_1": 1, "0": 2, "xs": 3, "w": 4})()


def test_params_that_give_nothing_are_reported(caplog):
    with caplog.at_level(logging.WARNING, "relay"):
        compile_main("fn (%x: float32) { %x }", params={"other": 1})
    assert "'other'" in caplog.text


def test_bfloat16_from_ml_dtypes_is_kept_as_a_weight():
    assert compile_main("fn (%x: bfloat16) { %x }", params={"x": ml_dtypes.bfloat16(1.5)})() == 1.5


@pytest.mark.parametrize(
    ("given", "message"),
    [(torch.ones(2, device="meta"), "has no data"), ([torch.ones((), requires_grad=True)] * 2, "stack them")],
)
def test_pytorch_values_that_cannot_be_inputs(given, message):
    with pytest.raises(relay.RelayError, match=message):
        compile_main("fn (%x: Tensor[(2), float32]) { %x }")(given)


def test_a_function_of_another_module_calls_its_own_globals():
    inner = compile_main("def @step(%x: int32) { %x + 1 } def @main(%x: int32) { @step(%x) }")
    outer = compile_main("def @step(%x: int32) { -%x } def @main(%f: fn (int32) -> int32) { fn () { @step(%f(2)) } }")
    kept = outer(inner)
    del inner
    assert kept() == -3
