"""`relay graph`."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from command_models import MODEL

import relay


@pytest.fixture
def command(command, tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    return command


def test_graph_folds_weights_into_their_operator(command):
    folded, whole = command("graph", "m.relay")[1], command("graph", "m.relay", "--weights")[1]
    assert 'label="nn.conv2d\\nstrides=[2,2]\\n%conv.w [4\u00d72\u00d73\u00d73]"' in folded
    assert whole.count("fillcolor") == folded.count("fillcolor") + 3


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_names_stay_text_in_a_picture(command):
    name = '"]; <b>&lt;\\N'
    text = relay.IRModule.from_expr(-relay.Var(name, relay.scalar_type("int32"))).astext()
    assert command("graph", "-", "-o", "g.svg", stdin=text)[0] == 0
    assert f"%{name}" in ElementTree.parse("g.svg").getroot().itertext()


def stack_blocks(count, *, named=True):
    """Each block has `net/blockN/a/Exp`, `.../a/Neg` and `net/blockN/Add`."""
    lines = ["%x0 = copy(%x);"]
    for n in range(count):
        calls = {"a/Exp": f"%e{n} = exp(%x{n})", "a/Neg": f"%n{n} = negative(%e{n})"}
        calls["Add"] = f"%x{n + 1} = add(%n{n}, %x{n})"
        lines += (f"{call}{f' /* span=/net/block{n}/{name}:0:0 */' * named};" for name, call in calls.items())
    return f"def @main(%x: Tensor[(2), float32]) {{ {' '.join(lines)} %x{count} }}"


def draw(command, text, *options):
    """The labels of the boxes, and the pairs of first lines that an edge joins."""
    status, out, _ = command("graph", "-", *options, stdin=text)
    boxes = dict(re.findall(r'^ *(\w+) \[label="(.*?)"', out, re.MULTILINE))
    edges = [tuple(boxes[end].split("\\n")[0] for end in ends) for ends in re.findall(r"(\w+) -> (\w+)", out)]
    assert status == 0
    return list(boxes.values()), edges


def test_depth_folds_layers_by_their_names(command):
    boxes, edges = draw(command, stack_blocks(2), "--depth", 2)
    assert "/net/block1\\n3 calls: 1 exp, 1 negative" in boxes
    assert edges == [("%x", "%x0"), ("%x0", "/net/block0"), ("/net/block0", "/net/block1"), ("/net/block1", "result")]
    assert ("/net/block1/a", "/net/block1/Add") in draw(command, stack_blocks(2), "--depth", 3)[1]
    assert command("graph", "m.relay", "--depth", 0)[0] == 2


@pytest.mark.parametrize("named", [True, False])
def test_a_large_model_gets_an_overview_of_all_its_calls(command, named):
    boxes, edges = draw(command, text := stack_blocks(50, named=named))
    assert len(boxes) <= 12 and len(edges) == len(boxes) - 1
    assert sum(map(int, re.findall(r"(\d+) calls?:", " ".join(boxes)))) == 151
    assert len(draw(command, text, "--all")[0]) == 153


def test_an_overview_tells_what_runs_on_another_compiler(command):
    marked = 'annotation.compiler_end(exp(annotation.compiler_begin(%x3, compiler="npu")), compiler="npu")'
    assert "\\n1 on npu" in " ".join(draw(command, stack_blocks(50).replace("exp(%x3)", marked))[0])


def test_around_draws_one_neighbourhood(command):
    def list_layers(name):
        return re.findall(r"layer /net/([\w/]+)", " ".join(draw(command, stack_blocks(50), "--around", name)[0]))

    assert " ".join(list_layers("net/block2/")).count("block2/") == 3 and "block20/Add" not in list_layers("net/block2")
    assert {"block1/Add", "block3/Add"} < set(list_layers("net/block2"))
    assert list_layers("%n20") == list_layers("/net/block20/a/Neg") and "block21/Add" in list_layers("%n20")
    assert "did you mean" in command("graph", "-", "--around", "/net/blok1/Add", stdin=stack_blocks(2))[2]


def test_shape_arithmetic_is_left_out(command):
    text = "fn (%x: Tensor[(?, 2), float32]) { dyn.reshape(-%x, concatenate((shape_of(%x) * 1, [1]))) }"
    assert [box.split("\\n")[0] for box in draw(command, text)[0]] == ["%x", "negative", "dyn.reshape", "result"]
    assert ("shape_of", "multiply") in draw(command, text, "--shapes")[1]
