"""The CPU target plans its regions, and must give the very bits that one operator at a time gives."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relay
from relay.interp.backend import Backend
from relay.interp.cpu import planning
from relay.interp.kernel import KERNELS
from relay.interp.values import flatten
from relay.runtime.executor import Executor


@pytest.fixture
def calls_of(monkeypatch):
    """Gives the list of the first inputs that an operator's kernel gets from now on."""

    def watch(name):
        seen, kernel = [], KERNELS[name]
        monkeypatch.setitem(
            KERNELS.entries, name, lambda x, *rest, **attrs: seen.append(x) or kernel(x, *rest, **attrs)
        )
        return seen

    return watch


def drawn(shape, dtype="float32", seed=0):
    generator = np.random.default_rng(seed)
    if "int" in dtype:
        return generator.integers(-128, 128, shape).astype(dtype)
    return generator.standard_normal(shape).astype(dtype)


def module_of(body, inputs):
    types = {name: relay.TensorType(array.shape, array.dtype.name) for name, array in inputs.items()}
    return relay.parse(f"def @main({', '.join(f'%{name}: {ty}' for name, ty in types.items())}) {{\n{body}\n}}", "t")


def assert_as_plain(body, params=(), **inputs):
    module, before = module_of(body, inputs), {name: array.copy() for name, array in inputs.items()}
    expected = Executor(module, Backend()).evaluate()(**inputs)
    planned = relay.create_executor(mod=module, params={name: inputs[name] for name in params}).evaluate()
    for _ in range(2):
        actual = planned(**{name: array for name, array in inputs.items() if name not in params})
        for ours, plain in zip(flatten(actual), flatten(expected), strict=True):
            assert ours.dtype == plain.dtype
            np.testing.assert_array_equal(ours, plain)
    for name, array in inputs.items():
        np.testing.assert_array_equal(array, before[name])


UNARY = [
    "abs({})",
    "erf({})",
    "negative({})",
    "nn.relu({})",
    "sigmoid({})",
    "clip({}, a_min=-1f, a_max=2f)",
    "round({})",
]
UNARY += ['reinterpret({}, dtype="DTYPE")', "reshape({}, newshape=[0, 0, 0, 0])", "nn.dropout({}).0", "nn.softmax({})"]
BINARY = ["{} + {}", "{} * {}", "{} - {}", "maximum({}, {})", "where({0} < {1}, {1}, {0})"]


@pytest.mark.parametrize("seed", range(24))
def test_random_elementwise_graphs(seed):
    generator, dtype = np.random.default_rng(seed), ["float32", "float16", "int8", "float64"][seed % 4]
    shape = (2, 7, 9, 30)
    x, y = drawn(shape, dtype, seed), drawn(shape[::-1], dtype).T
    inputs = {"x": y if seed % 5 == 0 else x, "y": y if seed % 2 else x, "w": drawn((7, 1, 1), dtype)}
    unary = [form for form in UNARY if "int" not in dtype or not form.startswith(("erf", "nn.s", "sig"))]
    values, lines = ["%x"], []
    for number in range(10):
        form = generator.choice(unary if generator.random() < 0.5 else BINARY).replace("DTYPE", dtype)
        other = generator.choice([*values[-3:], "%y", "%w", f'cast(3, dtype="{dtype}")'])
        lines.append(f"%{number} = {form.format(generator.choice(values[-2:]), other)};")
        values.append(f"%{number}")
    assert_as_plain(f"{' '.join(lines)} (%9, {generator.choice(values)})", ["w"], **inputs)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_layers(dtype):
    body = """
    %0 = nn.bias_add(nn.conv2d(%x, %k, padding=[1, 1]), %b);
    %1 = nn.relu(nn.batch_norm(%0, %b, negative(%b), %b * %b, abs(%b)).0 + %0);
    %2 = nn.dense(reshape(%1, newshape=[-1, 96]), %w);
    nn.softmax(nn.layer_norm(%2, %g, %g))"""
    shapes = {"x": (2, 8, 96, 96), "k": (32, 8, 3, 3), "b": (32,), "w": (100, 96), "g": (100,)}
    assert_as_plain(body, "kbwg", **{name: drawn(shape, dtype) for name, shape in shapes.items()})


def test_quantized_layers():
    body = """
    %0 = qnn.dense(%x, %w, 3, -2, 0.1f, 0.1f, units=64, out_dtype="int32");
    %1 = qnn.requantize(%0, 0.01f, 0, 40f, 5, out_dtype="int8");
    %2 = qnn.quantize(sigmoid(qnn.dequantize(%1, 0.1f, 2, out_dtype="float32")), 0.01f, 0, out_dtype="uint8");
    (%0, qnn.add(%1, %1, 0.3f, 1, 0.2f, -4, 0.4f, 7), %2)"""
    assert_as_plain(body, "w", x=drawn((2100, 1100), "int8"), w=drawn((64, 1100), "int8"))


@pytest.mark.parametrize("share", [0.1, 1])
def test_long_integer_sums_are_exact(share):
    x, w = np.full((4, 3001), 255, "uint8"), np.where(drawn((5, 3001)) < 0, 127, 125).astype("int8")
    w[:, int(share * 3001) :] = 0
    module = module_of('nn.dense(%x, %w, out_dtype="int32")', {"x": x, "w": w})
    run = relay.create_executor(mod=module, params={"w": w}).evaluate()
    np.testing.assert_array_equal([run(x), run(x)], [x.astype(int) @ w.T.astype(int)] * 2)


SIZED = """def @main(%x: Tensor[(?, 200), float32], %w: Tensor[(200, 200), float32]) {
  let %sizes = abs(shape_of(%x));
  dyn.reshape(nn.dense(%x, tanh(%w)), %sizes)
}"""


def test_weights_are_worked_on_once_and_shapes_once_each(calls_of):
    w, tanhs, sizes = drawn((200, 200)), calls_of("tanh"), calls_of("abs")
    run = relay.create_executor(mod=relay.parse(SIZED), params={"w": w}).evaluate()
    for rows in (2, 5, 2, 5, 2):
        np.testing.assert_allclose(run(x := drawn((rows, 200))), x @ np.tanh(w).T, atol=1e-4)
    assert len(tanhs) == 1 and [each.tolist() for each in sizes] == [[2, 200], [5, 200]]
    np.testing.assert_allclose(run(x, w=w + 1), x @ np.tanh(w + 1).T, atol=1e-4)


def test_an_array_that_is_not_in_params_may_change():
    x, w, run = drawn((40, 200)), drawn((200, 200)), relay.create_executor(mod=relay.parse(SIZED)).evaluate()
    for _ in range(3):
        w += 1
        np.testing.assert_allclose(run(x, w), x @ np.tanh(w).T, atol=1e-4)


def test_an_executor_can_be_pickled():
    x, w = drawn((2, 200)), drawn((200, 200))
    executor = relay.create_executor(mod=relay.parse(SIZED), params={"w": w})
    expected = executor.evaluate()(x)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(executor)).evaluate()(x), expected)


def test_a_first_run_keeps_only_so_much(calls_of, monkeypatch):
    monkeypatch.setattr(planning, "_FIRST_RUN_KEEPS", 1000)
    x, w, tanhs = drawn((2, 200)), drawn((200, 200)), calls_of("tanh")
    run = relay.create_executor(mod=relay.parse(SIZED), params={"w": w}).evaluate()
    np.testing.assert_allclose([run(x) for _ in range(4)], [x @ np.tanh(w).T] * 4, atol=1e-4)
    assert len(tanhs) == 2


@pytest.mark.parametrize("cuts", [1, 40])
def test_shapes_that_depend_on_values(cuts, calls_of):
    lines = "".join(f"%{n + 1} = reshape(argwhere(%{n} + 1), newshape=[-1]);" for n in range(cuts))
    text = f"""def @main(%x: Tensor[(6), int32], %w: float32) {{
      %0 = reshape(argwhere(%x), newshape=[-1]); {lines} cast(%{cuts}, dtype="float32") * tanh(%w)
    }}"""
    tanhs, run = calls_of("tanh"), relay.create_executor(mod=relay.parse(text), params={"w": 0.5}).evaluate()
    for x in ([1, 0, 1, 1, 0, 0], [1] * 6, [0, 0, 0, 1, 1, 1]):
        np.testing.assert_allclose(run(np.int32(x)), np.arange(sum(x)) * np.tanh(0.5), 1e-6)
    assert len(tanhs) == 2


@pytest.mark.parametrize("params", ["", "y", "xy"])
def test_a_fault_has_its_own_line(params):
    inputs = {"x": np.ones(4, "int32"), "y": np.ones(4, "int32")}
    inputs["y"].flat[-1] = 0
    module = module_of("%0 = %x + %x;\n%1 = divide(%0, %y);\n%1 * %1", inputs)
    with pytest.raises(relay.RelayRuntimeError, match=r"t:3:6: divide: integer division by zero"):
        bound = {name: inputs.pop(name) for name in params}
        relay.create_executor(mod=module, params=bound).evaluate()(**inputs)


def test_threads_share_a_function():
    w = drawn((200, 200))
    run = relay.create_executor(mod=relay.parse(SIZED), params={"w": w}).evaluate()
    inputs = [drawn((1 + n % 50, 200), seed=n) for n in range(150)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(inputs, pool.map(run, inputs)):
            np.testing.assert_allclose(result, x @ np.tanh(w).T, atol=1e-4)
