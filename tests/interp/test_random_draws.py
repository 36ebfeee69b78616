"""ONNX's random operators: fresh in each run and iteration, repeated only by a seed, and random in an export."""

import pickle
from inspect import signature

import numpy as np
import pytest
from scipy import stats
from support import run

import relay
from relay.cli.main import main
from relay.ir.passes.table import PASSES

onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")

TARGETS = ["cpu", "cuda-sim"]
X = np.full((40, 50), 0.25, "float32")
SAMPLERS = {
    "RandomUniform": "y = RandomUniform <shape = [40, 50], low = 2.0, high = 5.0 SEED> ()",
    "RandomUniformLike": "y = RandomUniformLike <low = 2.0, high = 5.0 SEED> (x)",
    "RandomNormal": "y = RandomNormal <shape = [40, 50], mean = 1.0, scale = 3.0 SEED> ()",
    "RandomNormalLike": "y = RandomNormalLike <mean = 1.0, scale = 3.0 SEED> (x)",
    "Multinomial": "k = Multinomial <sample_size = 50 SEED> (x)  y = Cast <to = 1> (k)",
    "Bernoulli": "y = Bernoulli <dtype = 1 SEED> (x)",
    "Dropout": "t = Constant <value = bool {1}> ()  r = Constant <value_float = 0.75> ()  y = Dropout(x, r, t)",
}


def imported(text):
    return relay.frontend.from_onnx(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text))[0]


def sampler(name, seed="", x="(float[N, 50] x) => (float[?, 50] y)"):
    return imported(f"g {x} {{ {SAMPLERS[name].replace('SEED', seed)} }}")


def compiled(module, **options):
    return relay.create_executor(mod=module, **options).evaluate()


def assert_distributed(name, numbers):
    numbers = np.ravel(numbers)
    if name.startswith("Random"):
        expected = stats.uniform(2, 3) if "Uniform" in name else stats.norm(1, 3)
        chance = stats.kstest(numbers, expected.cdf).pvalue
    elif name == "Multinomial":
        chance = stats.chisquare(np.bincount(numbers.astype(int), minlength=50)).pvalue
    else:
        assert set(numbers) == {0, 1}
        chance = stats.binomtest(int(numbers.sum()), len(numbers), 0.25).pvalue
    assert chance > 1e-9


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SAMPLERS)
def test_each_run_and_each_executor_draws_afresh(name, target):
    module = sampler(name)
    function, other = (compiled(module, target=target, params={"x": X}) for _ in range(2))
    results = [function(), function(), function(), other(), pickle.loads(pickle.dumps(function))(), function()]
    assert len({each.tobytes() for each in results}) == len(results)
    assert_distributed(name, results)


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_repeats_the_sequence_on_every_target_and_from_text(name):
    def sequence(module, **options):
        executor = relay.create_executor(mod=module, **options)
        return [executor.evaluate()(X).tobytes() for _ in range(3)]

    module = sampler(name)
    first = sequence(module, seed=0)
    assert first == sequence(module, seed=0, target="cuda-sim") == sequence(relay.parse(module.astext()), seed=0)
    assert len({*first, *sequence(module, seed=1), *sequence(module, seed=-1)}) == 9
    if name != "Dropout":
        module = sampler(name, ", seed = 0.0")
        first = sequence(module)
        assert first == sequence(module, seed=5) == sequence(relay.load_json(relay.save_json(module)))
        assert len({*first, *sequence(sampler(name, ", seed = 0.5"))}) == 6


@pytest.mark.parametrize("name", SAMPLERS)
def test_an_input_that_is_a_constant_is_not_folded(name):
    half = ", ".join(["0.5"] * 50)
    function = compiled(sampler(name, x=f"() => (float[?, 50] y) <float[1, 50] x = {{{half}}}>"))
    assert len({function().tobytes() for _ in range(6)}) > 3


LOOP = """g (int64 count, bool go) => (float[?, 4] inner, float[?, 4] outer) <int64 three = {3}, bool yes = {1}> {
    once = RandomUniform <shape = [4]> ()
    inner, outer = Loop(COUNT, GO) <body = b (int64 i, bool c) => (bool d, float[4] r, float[4] s) {
        d = Identity(c)  r = RandomUniform <shape = [4] SEED> ()  s = Identity(once) }> }"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", ["", ", seed = 1.0"])
@pytest.mark.parametrize(("count", "go"), [("count", "go"), ("three", "yes")])
def test_each_iteration_draws_afresh_but_only_within_the_loop(count, go, seed, target):
    module = imported(LOOP.replace("COUNT", count).replace("GO", go).replace("SEED", seed))
    inner, outer = compiled(module, target=target)(3, True)
    assert (len(np.unique(inner, axis=0)), len(np.unique(outer, axis=0))) == (3, 1)


DRAW = "random.draw_uniform(shape=[2, 2])"
PROGRAM = f"""def @noise() {{ {DRAW} }}
def @main(%n: int32) {{
  let %unused = {DRAW};
  let %once = {DRAW};
  let %twice = fn (%x: Tensor[(2, 2), float32]) {{ %x - %x * 3f }};
  let %loop = fn (%i: int32, %sum: Tensor[(2, 2), float32]) -> Tensor[(2, 2), float32] {{
    if (%i == 0) {{ %sum }} else {{ %loop(%i - 1, %sum + %once * {DRAW}) }}
  }};
  (%loop(%n, {DRAW} - {DRAW}), %twice(@noise()) + @noise(), random.draw_normal_like([1f, 2f]) * 2f)
}}"""
PLAIN = [name for name in PASSES if all(p.default is not p.empty for p in signature(PASSES[name]).parameters.values())]


@pytest.mark.parametrize("name", sorted(PLAIN))
def test_no_pass_folds_merges_or_moves_a_draw(name):
    module = relay.transform.InferType()(relay.parse(PROGRAM))
    before, after = compiled(module, seed=3), compiled(PASSES[name]()(module), seed=3, target="cpu")
    for _ in range(2):
        for ours, theirs in zip(after(3), before(3), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-2 if name == "ToMixedPrecision" else 1e-6)


@pytest.mark.parametrize("target", TARGETS)
def test_a_size_may_be_drawn(target):
    text = 'arange(0, cast(random.draw_uniform(shape=[], high=1000f), dtype="int32"), 1, dtype="int32")'
    function = compiled(relay.parse(f"fn () {{ {text} }}"), target=target)
    assert len({len(function()) for _ in range(6)}) > 1


@pytest.mark.parametrize("mode", ["first_order", "higher_order"])
def test_a_gradient_uses_the_numbers_of_its_own_run(mode):
    function = relay.parse_expr("fn (%x: Tensor[(3), float32]) { %x * random.draw_normal_like(%x) }")
    value, (gradient,) = relay.create_executor().evaluate(relay.transform.gradient(function, mode=mode))([2, 2, 2])
    assert value.tolist() == (2 * gradient).tolist()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounding_does_not_reach_the_upper_bound(dtype):
    numbers = run(f'random.draw_uniform(shape=[100000], dtype="{dtype}")').astype("float32")
    assert numbers.min() >= 0 and 0.99 < numbers.max() < 1


def test_classes_are_drawn_by_their_softmax():
    logits = np.log([[0.7, 0.1, 0.2], [0.1, 0.1, 0.8]]) + 1000
    logits[1, 0] = -np.inf
    text = "fn (%x: Tensor[(2, 3), float64]) { random.draw_multinomial(%x, num_samples=20000, seed=1f) }"
    shares = [np.bincount(row, minlength=3) / 20000 for row in run(text, logits)]
    np.testing.assert_allclose(shares, [[0.7, 0.1, 0.2], [0, 1 / 9, 8 / 9]], rtol=0.08)
    with pytest.raises(relay.RelayRuntimeError, match="has a NaN"):
        run(text, logits * np.nan)


@pytest.mark.parametrize("name", SAMPLERS)
def test_an_export_still_draws(name):
    model = relay.to_onnx(sampler(name, ", seed = 7.0"))
    onnx.checker.check_model(model, full_check=True)
    if name not in ("Bernoulli", "Dropout"):
        (node,) = (node for node in model.graph.node if node.op_type == name)
        assert onnx.helper.get_node_attr_value(node, "seed") == 7
    session = ort.InferenceSession(model.SerializeToString())
    results = [session.run(None, {"x": X})[0] for _ in range(3)]
    assert len({each.tobytes() for each in results}) == 3
    assert_distributed(name, results)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_scalar_of_any_float_is_exported(dtype):
    model = relay.to_onnx(relay.parse(f'fn () {{ random.draw_normal(shape=[], dtype="{dtype}") }}'))
    (number,) = ort.InferenceSession(model.SerializeToString()).run(None, {})
    assert (number.shape, number.dtype) == ((), dtype)


def test_a_command_repeats_its_draws_only_with_a_seed_and_compare_gives_one(tmp_path, capsys):
    (path := tmp_path / "noise.relay").write_text("def @main(%x: float32) { tanh(%x + random.draw_normal(shape=[4])) }")

    def printed(command, *options):
        assert main([command, str(path), "--fill", "random", *options]) == 0
        return capsys.readouterr().out

    assert printed("run") != printed("run")
    assert printed("run", "--seed", "0") == printed("run", "--seed", "0") != printed("run", "--seed", "1")
    assert "agree" in printed("compare", "--target", "cuda-sim") and "agree" in printed(
        "compare", "--against", str(path)
    )
