"""Each pass on small programs, with results worked by hand."""

import numpy as np
import pytest
from pass_checks import EVERY_PASS, assert_becomes, evaluate, function, operators
from support import assert_close, check

import relay
from relay import transform
from relay.cli.main import main
from relay.ir.traversal import post_order

X = "%x: Tensor[(2, 3), float32]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%x + (1f + 2f) * 2f", "%x + 6f"),
        ("let %a = 2f; let %b = (%a, %a * 2f); %x * %b.1", "%x * 4f"),
        ("if (1 < 2) { exp(%x) } else { log(%x) }", "exp(%x)"),
        ("(shape_of(exp(%x)), ndarray_size(%x))", "([2, 3], 6)"),
        ("split([1, 2], indices_or_sections=2)", "([1], [2])"),
        ("zeros(shape=[4], dtype=int32)", None),
        ("nn.dropout(1f)", None),
        ("qnn.dequantize([4i8], 0.5f, 0)", None),
        ("fn (Primitive=1) { 1f + 2f }()", None),
        ("full(1f, shape=[100000, 100000], dtype=float32)", None),
        ("dyn.full(1f, [100000, 100000], dtype=float32)", None),
        ("arange(0, 2000000000, 1, dtype=int32)", None),
    ],
)
def test_fold_constant(before, after):
    assert_becomes(transform.FoldConstant(), X, before, after)


def test_quantized_operators_fold_on_request():
    assert_becomes(transform.FoldConstant(fold_qnn=True), "", "qnn.dequantize([4i8], 0.5f, 0)", "[2f]")


def test_folding_stops_before_constants_grow_large():
    doubled = relay.const([1.0])
    for _ in range(40):
        doubled = relay.concatenate([doubled, -doubled], axis=0)
    folded = transform.FoldConstant()(relay.IRModule.from_expr(doubled))
    assert max(len(node.raw) for node in post_order(folded["main"]) if isinstance(node, relay.Constant)) == 2**20


@pytest.mark.parametrize("name", ["FoldConstant", "DynamicToStatic", "ToGraphNormalForm"])
@pytest.mark.parametrize(
    "failing",
    [
        "dyn.reshape([1f, 2f, 3f], [2])",
        "gather([1f, 2f], [5, 0], axis=0)",
        "dyn.ones([3], dtype=float32) + [1f, 2f]",
        "let %n = 3f; arange(0f, %n, 1f, dtype=float32) + [1f, 2f]",
        "(fn (%two: Tensor[(2), float32]) { %two })(dyn.tile([1f], [3]))",
        "let %two: Tensor[(2), float32] = dyn.tile([1f], [3]); %two",
        "let %step = 0f; arange(0f, 2f, %step, dtype=float32)",
    ],
)
def test_a_branch_fails_only_when_it_runs(name, failing):
    module = EVERY_PASS[name](function("%c: bool", f"if (%c) {{ {failing} }} else {{ [7f, 8f] }}"))
    assert evaluate(module, False).tolist() == [7, 8]
    with pytest.raises(relay.RelayRuntimeError):
        evaluate(module, True)


@pytest.mark.parametrize("name", ["FoldConstant", "DynamicToStatic"])
@pytest.mark.parametrize(
    "body",
    [
        "if (%c) { dyn.tile([1f], [2]) } else { dyn.tile([1f], [3]) }",
        "let %r = ref(dyn.tile([1f], [3])); if (%c) { ref_write(%r, dyn.tile([1f], [2])) } else { () }; ref_read(%r)",
        "let %pick = fn [T](%a: T, %b: T) { if (%c) { %a } else { %b } }; "
        "%pick(dyn.tile([1f], [2]), dyn.tile([1f], [3]))",
    ],
)
def test_sizes_that_become_known_may_differ(name, body):
    module = EVERY_PASS[name](function("%c: bool", body))
    assert "dyn.tile" not in operators(module["main"])
    assert [evaluate(module, c).tolist() for c in (True, False)] == [[1, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "let %y = dyn.reshape(%x, [3, -1]); dyn.zeros(shape_of(%y), dtype=int8)",
            "let %y = reshape(%x, newshape=[3, -1]); zeros(shape=[3, 2], dtype=int8)",
        ),
        (
            "%0 = nn.dropout(%x).0; dyn.reshape(%0, shape_of(%0))",
            "reshape(nn.dropout(%x).0, newshape=[2, 3])",
        ),
        ("dyn.reshape(%x, %sizes)", None),
    ],
)
def test_dynamic_to_static(before, after):
    assert_becomes(transform.DynamicToStatic(), f"{X}, %sizes: Tensor[(2), int32]", before, after)


def test_upsampling_of_unknown_size_keeps_its_rounding():
    module = function("%x: Tensor[(1, 1, ?, ?), float32]", "dyn.nn.upsampling(%x, 1.5f, 1.5f, scale_h=0f, scale_w=0f)")
    x = np.ones((1, 1, 3, 3), "float32")
    assert evaluate(transform.DynamicToStatic()(module), x).shape == evaluate(module, x).shape == (1, 1, 5, 5)


def test_simplify_inference():
    params = f"{X}, %v: Tensor[(3), float32]"
    assert_becomes(
        transform.SimplifyInference(),
        params,
        "nn.dropout(nn.batch_norm(%x, %v, %v, %v, %v, epsilon=0.5f).0).0",
        "%0 = 1f / sqrt(%v + 0.5f) * %v; %x * %0 + (negative(%v) * %0 + %v)",
    )
    simple = transform.SimplifyInference()(function(params, "nn.layer_norm(%x, %v, %v, epsilon=0f)"))
    assert "nn.layer_norm" not in operators(simple["main"])
    rows = evaluate(simple, np.array([[1, 2, 3], [6, 4, 2]], "float32"), np.ones(3, "float32"))
    assert_close(rows, 1 + np.sqrt(1.5) * np.array([[-1, 0, 1], [1, 0, -1]]))


def test_a_norm_whose_expansion_needs_unknown_sizes_stays():
    params = "%x: Tensor[(?, 4, ?, ?), float32], %v: Tensor[(4), float32]"
    assert_becomes(transform.SimplifyInference(), params, "nn.group_norm(%x, %v, %v, num_groups=2)")


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ({}, "let %a = exp(%x); let %b = log(%a); %x", "%x"),
        ({}, "let %f = fn (%n: int32) -> int32 { %f(%n) }; %x", "%x"),
        ({}, "let %f = fn () { ref(1) }; %x", "%x"),
        ({}, "let %a = exp(%x); let %b = nn.dropout(%a); %x", None),
        ({"ignore_impurity": True}, "let %a = exp(%x); let %b = nn.dropout(%a); %x", "%x"),
        ({"inline_once": True}, "let %a = exp(%x); let %b = log(%a); %b + %b", "let %b = log(exp(%x)); %b + %b"),
    ],
)
def test_dead_code_elimination(options, before, after):
    assert_becomes(transform.DeadCodeElimination(**options), X, before, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(exp(%x) + 1f) * (exp(%x) + 1f)", "%0 = exp(%x) + 1f; %0 * %0"),
        ("let %a = exp(%x); let %b = exp(%x); log(%a) + log(%b)", "let %a = exp(%x); %0 = log(%a); %0 + %0"),
        ("exp(%x) + (if (%c) { exp(%x) } else { %x })", "%0 = exp(%x); %0 + (if (%c) { %0 } else { %x })"),
        ("(if (%c) { exp(%x) } else { %x }) + (if (%c) { exp(%x) } else { %x })", None),
        ("(%x * 0f, %x * -0f, sum(%x, axis=[0]), sum(%x, axis=[1]))", None),
        ("(nn.dropout(%x), nn.dropout(%x))", None),
    ],
)
def test_eliminate_common_subexpr(before, after):
    assert_becomes(transform.EliminateCommonSubexpr(), f"{X}, %c: bool", before, after)


def test_fskip_keeps_calls_apart():
    skipping = transform.EliminateCommonSubexpr(lambda call: call.op.name == "log")
    assert_becomes(skipping, X, "log(exp(%x)) + log(exp(%x))", "%0 = exp(%x); log(%0) + log(%0)")


def test_a_normal_form_names_a_shared_node_where_it_runs():
    assert_becomes(
        transform.ToANormalForm(),
        f"{X}, %c: bool",
        "%0 = exp(%x); if (%c) { %0 * 2f } else { %0 }",
        "let %e = exp(%x); let %r = if (%c) { let %two = 2f; let %p = %e * %two; %p } else { %e }; %r",
    )


def test_a_normal_form_keeps_tail_calls(monkeypatch):
    module = function("", "let %f = fn (%n: int32) -> int32 { if (%n == 0) { 7 } else { %f(%n - 1) } }; %f(100)")
    monkeypatch.setattr(relay.limits, "call_depth", 5)
    assert evaluate(transform.ToANormalForm()(module)) == 7


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("let %a = exp(%x); let %b = %a + %a; %b", "%0 = exp(%x); %0 + %0"),
        ("let %a = nn.dropout(%x); %a.0", "nn.dropout(%x).0"),
        ("let %a = exp(%x); fn () { %a }", None),
        ("let %f = fn (%n: int32) -> int32 { %f(%n) }; %f", None),
        ("let %a: Tensor[(?, 3), float32] = %x; %a", None),
    ],
)
def test_graph_normal_form(before, after):
    assert_becomes(transform.ToGraphNormalForm(), X, before, after)


def groups(module):
    functions = (node for node in post_order(module["main"].body) if isinstance(node, relay.Function))
    return [" ".join(operators(function)) for function in functions if function.attrs.get("Primitive")]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%0 = nn.dense(exp(%x), %x); tanh(%0) + nn.relu(%0 + 1f)", ["exp", "nn.dense tanh add nn.relu add"]),
        ("nn.dense(%x, %x) + nn.dense(%x, %x)", ["nn.dense", "nn.dense add"]),
        ("log(sum(exp(transpose(%x))))", ["transpose", "exp sum", "log"]),
        ("exp(concatenate((log(%x), transpose(transpose(%x)))))", ["log transpose transpose concatenate exp"]),
        ("%0 = exp(%x); (log(%0), tanh(%0))", ["exp", "log", "tanh"]),
        ("log(annotation.stop_fusion(exp(%x)))", ["exp", "log"]),
        ("%0 = exp(%x); if (%c) { log(%0) } else { tanh(%0) }", ["exp", "log", "tanh"]),
    ],
)
def test_fuse_ops(body, expected):
    module = function(f"{X}, %c: bool", body)
    fused = transform.FuseOps()(module)
    assert groups(fused) == expected
    assert relay.structural_equal(transform.FuseOps()(fused), fused)
    x = np.linspace(0.5, 1, 6, dtype="float32").reshape(2, 3)
    assert_close(evaluate(fused, x, True), evaluate(module, x, True))


@pytest.mark.parametrize("body", ["({})", "concatenate(({}))"])
def test_the_text_of_a_fused_split_is_linear(body):
    def fused(ways):
        users = "".join(f"exp(%0.{n})," for n in range(ways))
        split = f"%0 = split(%x, indices_or_sections={ways});"
        return transform.FuseOps()(function(f"%x: Tensor[({ways}), float32]", split + body.format(users)))

    small, large = fused(200), fused(400)
    assert len(large.astext()) < 2.6 * len(small.astext())
    x = np.linspace(0, 1, 200, dtype="float32")
    assert_close(np.ravel(evaluate(small, x)), np.exp(x))


def test_fusion_follows_its_level_and_limit():
    module = function(X, "abs(tanh(log(exp(%x))))")
    assert groups(transform.FuseOps(fuse_opt_level=0)(module)) == ["exp", "log", "tanh", "abs"]
    with transform.PassContext(config={"relay.FuseOps.max_depth": 3}):
        assert groups(transform.FuseOps()(module)) == ["exp log tanh", "abs"]


@pytest.mark.parametrize("name", EVERY_PASS)
def test_a_pass_checks_types(name):
    with pytest.raises(relay.RelayTypeError, match=r"bad.relay:1:|GeneratedSource"):
        EVERY_PASS[name](relay.parse("def @main() { 1 + 1f }", "bad.relay"))
    with pytest.raises(relay.RelayError, match="takes a module"):
        EVERY_PASS[name](relay.const(1))


def chain_of_calls(x, length):
    for _ in range(length):
        x = relay.negative(x)
    return x


def chain_of_lets(x, length):
    variables = [relay.Var("v") for _ in range(length)]
    body = variables[-1]
    for var, previous in reversed(list(zip(variables, [x, *variables]))):
        body = relay.Let(var, relay.negative(previous), body)
    return body


def many_paths(x, _):
    for _ in range(60):
        x = relay.maximum(x, relay.abs(x))
    return x


@pytest.mark.parametrize("name", EVERY_PASS)
@pytest.mark.parametrize("build", [chain_of_calls, chain_of_lets, many_paths])
def test_deep_programs(name, build):
    module = relay.IRModule.from_expr(build(relay.var("x", shape=()), 2_000))
    assert evaluate(EVERY_PASS[name](module), np.float32(3)) == 3


def test_sequential_follows_the_context():
    module = function(X, "exp(%x) + exp(%x) * (1f + 1f)")
    pipeline = transform.Sequential([transform.FoldConstant(), transform.EliminateCommonSubexpr()])

    def left_by(**settings):
        with transform.PassContext(**settings):
            return " ".join(operators(pipeline(module)["main"]))

    assert left_by(opt_level=3) == "exp multiply add"
    assert left_by(opt_level=3, disabled_pass=["FoldConstant"]) == "exp add multiply add"
    assert left_by(opt_level=0, required_pass=["FoldConstant"]) == left_by() == "exp exp multiply add"
    assert transform.PassContext.current().opt_level == 2


def test_users_write_passes():
    @transform.function_pass(opt_level=1, required=["FoldConstant"])
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def transform_function(self, func, mod, ctx):
            return relay.Function(func.params, func.body * relay.const(self.factor, func.body.checked_type.dtype))

    @transform.module_pass(opt_level=2)
    def duplicate(mod, ctx):
        mod["copy"] = mod["main"]
        return mod

    module = function("", "1f + 2f")
    result = transform.Sequential([Scale(5), duplicate])(module)
    assert relay.structural_equal(result["copy"], function("", "3f * 5f")["main"])
    assert (Scale(5).info.name, Scale(5).factor, duplicate.info.opt_level) == ("Scale", 5, 2)
    assert "copy" in duplicate(module) and "copy" not in module


def test_opt_command(tmp_path, capsys):
    source, output = tmp_path / "in.relay", tmp_path / "out.relay"
    source.write_text(f"def @main({X}) {{ let %unused = log(%x); exp(%x) + exp(%x) * (1f + 1f) }}")
    passes = ["-p", "FoldConstant,EliminateCommonSubexpr", "-p", "DeadCodeElimination"]
    assert main(["opt", str(source), *passes, "-o", str(output)]) == 0
    assert relay.structural_equal(check(output.read_text()), function(X, "%0 = exp(%x); %0 + %0 * 2f"))
    with pytest.raises(SystemExit, match="2"):
        main(["opt", str(source), "-p", "FoldConstants"])
    assert "did you mean FoldConstant?" in capsys.readouterr().err
