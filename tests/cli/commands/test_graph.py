"""`relay graph`."""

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
