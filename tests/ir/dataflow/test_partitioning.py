"""The passes that split a program among compilers, and the running, drawing and counting of its regions."""

import json
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from pass_checks import assert_rewrites, assert_same_results, evaluate, function, operators
from support import ROOT, check

import relay
from relay import transform
from relay.dataflow_pattern import is_constant, is_op, wildcard
from relay.ir.dataflow.tables import PATTERN_TABLES

VECTOR = "Tensor[(4), float32]"
PARAMS = f"%x: {VECTOR}, %y: {VECTOR}"
TAKEN = {"npu": ["add", "nn.relu", "nn.dense", "concatenate", "split", "reshape"], "dsp": ["tanh", "add"]}
ADD_RELU = ("npu.add_relu", is_op("nn.relu")(wildcard() + wildcard()))
X = np.float32([-2, -1, 1, 2])


@pytest.fixture(autouse=True)
def compilers():
    counter = relay.scalar_type("int32")
    for compiler, names in TAKEN.items():
        for name in names:
            relay.register_op_attr(name, f"target.{compiler}", lambda call: call.checked_type != counter)
    yield
    for compiler, names in TAKEN.items():
        relay.unregister_compiler(compiler)
        PATTERN_TABLES.pop(compiler, None)
        for name in names:
            relay.op.get(name).reset_attr(f"target.{compiler}")


def partition(module, table=(), targets=("npu", "dsp"), tuples=True, **options):
    steps = [transform.MergeComposite(table), transform.AnnotateTarget(targets, tuples)]
    return transform.Sequential([*steps, transform.MergeCompilerRegions(), transform.PartitionGraph(**options)])(module)


def regions(module):
    found = (each for each in module.functions.values() if "Compiler" in each.attrs)
    return sorted(f"{each.attrs['Compiler']}: {' '.join(operators(each))}" for each in found)


def test_operator_attributes():
    op = relay.op.get("tanh")
    assert op.has_attr("target.dsp") and op.get_attr("target.npu") is None
    op.set_attr("target.dsp", "lower", 9)
    assert callable(op.get_attr("target.dsp"))
    op.set_attr("target.dsp", "higher", 11)
    assert op.get_attr("target.dsp") == "higher"


def test_earlier_rows_of_a_table_go_first():
    table = [ADD_RELU, ("npu.add", wildcard() + wildcard(), lambda call: call.checked_type.shape == (4,))]
    after = """
        %0 = fn (%a, %b, Composite="npu.add", PartitionedFromPattern="add_") { %a + %b }(%x, %y);
        fn (%a, %b, Composite="npu.add_relu", PartitionedFromPattern="add_nn.relu_") { nn.relu(%a + %b) }(%0, 1f + 2f)
    """
    assert_rewrites(transform.MergeComposite(table), PARAMS, "nn.relu(%x + %y + (1f + 2f))", after)


def test_a_registered_table_serves_the_command_line(command):
    relay.op.contrib.register_pattern_table("npu", lambda: [("npu.exp", is_op("exp")(wildcard()))])
    assert relay.op.contrib.get_pattern_table("npu")[0][0] == "npu.exp"
    passes = "MergeComposite,AnnotateTarget,MergeCompilerRegions,PartitionGraph"
    text = command("opt", "-", "-p", passes, stdin=f"fn ({PARAMS}) {{ tanh(exp(%x) + %y) }}")[1]
    assert regions(relay.parse(text)) == ["dsp: tanh", "npu: exp add"]


def test_annotate_target():
    after = """
        %0 = annotation.compiler_end(tanh(annotation.compiler_begin(%x, compiler="dsp")), compiler="dsp");
        annotation.compiler_end(exp(annotation.compiler_begin(%0, compiler="default")), compiler="default")
    """
    assert_rewrites(transform.AnnotateTarget("dsp"), PARAMS, "exp(tanh(%x))", after)


def test_a_region_becomes_a_global():
    name = "tvmgen_net_npu_main_0"
    expected = f"""
        def @main({PARAMS}) {{ %0 = @{name}(%x); (exp(%0.0), exp(%0.1)) }}
        def @{name}(%a: {VECTOR}, Compiler="npu", Inline=1, Primitive=1, global_symbol="{name}") {{
          %0 = %a + 1f;
          (%0, nn.relu(%0))
        }}
    """
    module = function(PARAMS, "%0 = %x + 1f; (exp(%0), exp(nn.relu(%0)))")
    relay.assert_structural_equal(partition(module, mod_name="net"), check(expected))
    assert len(partition(module, mod_name="net", bind_constants=False)[name].params) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tanh(nn.relu(%x + %y))", ["dsp: tanh", "npu: add nn.relu"]),
        ("%0 = nn.relu(%x); %0 + exp(%0)", ["npu: add", "npu: nn.relu"]),
        ("nn.relu(%x) + exp(%y)", ["npu: nn.relu add"]),
        ("concatenate((nn.relu(%x), nn.relu(%y)))", ["npu: nn.relu nn.relu concatenate"]),
        ("let %a = nn.relu(%x); %a + %y", ["npu: add", "npu: nn.relu"]),
        ("%0 = nn.relu(%x); if (1 + 1 < 3) { %0 + %y } else { %0 }", ["npu: add", "npu: nn.relu"]),
        ("let %f = fn (%a) { nn.relu(%a + %y) }; %f(%f(%x))", ["npu: add nn.relu"]),
        ("reshape(nn.relu(%x), newshape=[2, 2])", ["npu: nn.relu reshape"]),
    ],
    ids=["two compilers", "a detour by the host", "no detour", "tuple", "let", "if", "closure", "reshape"],
)
def test_regions(text, expected):
    module = function(PARAMS, text)
    assert regions(partition(module)) == expected
    assert_same_results(module, partition(module))


def test_the_first_target_that_takes_a_call_gets_it():
    assert regions(partition(function(PARAMS, "%x + %y"), targets=["dsp", "npu"])) == ["dsp: add"]


def test_a_global_that_is_passed_is_not_marked():
    module = check(f"""
        def @same[T](%a: T) {{ %a }}
        def @apply(%f: fn ({VECTOR}) -> {VECTOR}, %a: {VECTOR}) {{ nn.relu(%f(%a)) }}
        def @main({PARAMS}) {{ @apply(@same, %x) }}
    """)
    assert "compiler_begin(@" not in transform.AnnotateTarget("npu")(module).astext()
    assert_same_results(module, partition(module))


def test_effects_keep_their_order():
    text = "let %r = ref(%x); %0 = (ref_write(%r, %y), ref_read(%r)).1; ref_read(%r) * 2f + exp(%0)"
    module = function(PARAMS, text)
    assert_same_results(module, partition(module, [("npu.swapped", is_op("exp")(wildcard()) + wildcard())]))


def random_program(generator):
    forms = ["nn.relu({})", "tanh({})", "abs({})", "{} + {}", "{} + {}", "{} - {}", "{} + 1f"]
    forms += ["split(concatenate(({}, {})), indices_or_sections=2).1", "if (sum({}) < 0f) {{ {} + {} }} else {{ %x }}"]
    names, lines = ["%x", "%y"], []
    for number in range(12):
        value = generator.choice(forms).format(*generator.choices(names[-4:], k=3))
        is_let = generator.random() < 0.15
        names.append(f"%v{number}" if is_let else f"%{number}")
        lines.append(f"{'let ' * is_let}{names[-1]} = {value};")
    return function(PARAMS, f"{''.join(lines)} ({', '.join(names[-3:])})")


@pytest.mark.parametrize("seed", range(30))
def test_partitioning_keeps_results(seed):
    module = random_program(random.Random(seed))
    table = [ADD_RELU, ("dsp.shift", wildcard() + is_constant())]
    result = partition(module, table, tuples=seed % 2, bind_constants=seed % 3)
    assert_same_results(module, check(result.astext()))
    assert not {"add", "tanh", "nn.relu"} & set(operators(result["main"]))


def test_a_long_chain():
    chain = relay.var("x", shape=(4,))
    for _ in range(1500):
        chain = relay.nn.relu(chain)
    assert regions(partition(relay.IRModule.from_expr(chain))) == ["npu:" + " nn.relu" * 1500]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("end(exp(%x), npu)", "no compiler_begin of npu leads straight to it"),
        ("exp(begin(%x, npu))", "without a compiler_end"),
        ("end(begin(%x, npu) + begin(%y, dsp), npu)", "regions of both npu and dsp"),
        ("%0 = exp(begin(%x, npu)); end(%0 + begin(abs(end(%0, npu)), npu), npu)", "cannot run as one function"),
    ],
)
def test_marks_that_make_no_region(text, message):
    text = re.sub("npu|dsp", r'compiler="\g<0>"', re.sub("begin|end", r"annotation.compiler_\g<0>", text))
    module = function(PARAMS, text)
    with pytest.raises(relay.RelayError, match=f"test.relay:1:.*{message}"):
        transform.PartitionGraph()(module)


@pytest.mark.parametrize("table", [None, [("name",)], [(wildcard(), "name")], [("name", wildcard(), "check")]])
def test_a_bad_table(table):
    with pytest.raises(relay.RelayError, match="pattern table"):
        transform.MergeComposite(table)(function(PARAMS, "%x + %y"))


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_runner_takes_the_place_of_a_region(target):
    @relay.register_compiler("npu")
    def one_too_many(region, data):
        assert isinstance(data, np.ndarray) and not data.flags.writeable
        return relay.create_executor().evaluate(region)(data) + 1

    module = partition(function(f"%x: {VECTOR}", "nn.relu(-%x) * 2f"))
    assert relay.create_executor(mod=module, target=target).evaluate()(X).tolist() == [6, 4, 2, 2]
    relay.unregister_compiler("npu")
    assert relay.create_executor(mod=module, target=target).evaluate()(X).tolist() == [4, 2, 0, 0]


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_region_that_reads_only_weights_is_not_folded_away(target):
    calls = []
    relay.register_compiler("npu", lambda region, *inputs: calls.append(region) or np.full(4, 7, "float32"))
    module = partition(function(PARAMS, "nn.relu(%y) * %x * nn.relu([1f, 2f, 3f, 4f])"))
    run = relay.create_executor(mod=module, target=target, params={"y": X}).evaluate()
    assert run(X).tolist() == (49 * X).tolist() and len(calls) == 2


@pytest.mark.parametrize("result", [X[:2], X.astype("float64"), (X, X), None])
def test_a_runner_must_give_the_regions_type(result):
    relay.register_compiler("npu", lambda region, data: result)
    with pytest.raises(relay.RelayError, match=r"the runner of npu gives .* in place of Tensor\[\(4\), float32\]"):
        evaluate(partition(function(PARAMS, "nn.relu(%x)")), X, X)


MODEL = """def @main(%x: Tensor[(1, 4), float32], %w: Tensor[(6, 4), float32], %v: Tensor[(1, 8, 1), float32]) {
  %0 = nn.dense(%x, %w) /* span=hidden:0:0 */;
  %1 = nn.relu(%0 + 1f);
  (tanh(%1), nn.batch_matmul(%v, [[[1f]]]))
}"""


def test_info_gives_each_regions_share(command):
    text = partition(check(MODEL)).astext()
    found = json.loads(command("info", "-", "--json", stdin=text)[1])["regions"]
    shares = {each["compiler"]: (each["calls"], each["macs"], each["share"]) for each in found}
    assert shares == {"npu": (3, 24, 0.75), "dsp": (1, 0, 0)}
    assert re.search(r"25.0% +8 +1 +the host", command("info", "-", stdin=text)[1])


def frames(dot):
    """The first word of each frame and box, with brackets around what a frame holds."""
    words = re.findall(r'(?m)^ +(?:(subgraph)|(\})|\w+ \[label="([^\\"]+))', dot)
    return " ".join("[" if opens else "]" if closes else label for opens, closes, label in words)


def test_graph_draws_regions_and_composites_as_frames(command):
    dot = command("graph", "-", stdin=partition(check(MODEL), [ADD_RELU]).astext())[1]
    assert "[ npu nn.dense [ npu.add_relu add nn.relu ] ]" in frames(dot) and "[ dsp tanh ]" in frames(dot)
    marked = transform.AnnotateTarget("dsp")(check(MODEL)).astext()
    assert "[ dsp tanh ]" in frames(command("graph", "-", stdin=marked)[1])


def test_graph_shows_values_and_layers(command):
    dot = command("graph", "-", stdin=MODEL)[1]
    assert 'label="nn.dense\\nlayer hidden' in dot and re.findall(r'-> .*"  (%\d)', dot) == ["%0", "%1"]
    framed = 'fn (%x: float32) { %5 = exp(%x); %6 = fn (%a, Composite="c") { abs(%a) }(%5); -%6 }'
    assert sorted(re.findall(r'-> .*"  (%\d)', command("graph", "-", stdin=framed)[1])) == ["%5", "%6"]


def test_graph_keeps_a_long_layer_name_as_a_tooltip(command):
    name = "block/" * 20 + "conv"
    assert f'tooltip="layer {name}"' in command("graph", "-", stdin=MODEL.replace("hidden", name))[1]


def test_the_accelerator_example():
    finished = subprocess.run([sys.executable, ROOT / "examples" / "accelerator.py"], capture_output=True, text=True)
    assert finished.returncode == 0 and "conv, conv, add_relu" in finished.stdout, finished.stderr
    assert float(finished.stdout.partition("reference:")[2].split()[0]) > 0, "the simulator's 8-bit weights did not run"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%0 = (let %k = -%x; %k); %0 + (fn (%y: float32) { %0 })(%x)", -4),
        ("%0 = fn (%y: float32) { let %k = %y * %x; %k }; %0(%x) + %0(3f)", 10),
        ("%0 = fn (%y: float32) { -%y }; let %f = %0; %0(%x) + %f(3f)", -5),
        ("%0 = fn (%y: float32) { -%y }; (fn (%z: float32) { %0(%z) })(%x) + %0(3f)", -5),
    ],
)
def test_a_match_that_shares_a_binding_gets_variables_of_its_own(body, expected):
    module = relay.parse(f"fn (%x: float32) {{ {body} }}")
    merged = transform.MergeComposite([("npu.unary", wildcard()(wildcard()))])(module)
    assert "npu.unary" in merged.astext() and relay.create_executor(mod=merged).evaluate()(2.0) == expected


def test_what_a_matched_closure_captures_is_computed_once():
    module = relay.parse("fn (%x: float32) { %0 = %x * %x; %0 + (fn (%y: float32) { %0 + %y })(%x) }")
    merged = transform.MergeComposite([("npu.unary", wildcard()(wildcard()))])(module)
    assert relay.analysis.list_op_freqs(merged)["multiply"] == 1
