"""A name from a file stays text on the terminal."""

import json
import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import relay

CODES = "\x1b]0;owned\x07\x9b2J\r\x08\u202e"
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def command(command):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]> g (float[2] x) => (float[2] y) { [n] y = Neg(x) }'
    )
    graph, node = model.graph, model.graph.node[0]
    graph.input[0].name = node.input[0] = f"x{CODES}"
    graph.output[0].name = node.output[0] = f"y{CODES}"
    node.name = f"n{CODES}"
    onnx.save(model, f"m{CODES}.onnx")
    onnx.save(model, "m.onnx")
    np.savez(f"t{CODES}.npz", **{node.name: np.float32([5, 5]), f"other{CODES}": 1})
    Path(f"g{CODES}.relay").write_text(f"// case: a{CODES[:10]}\n// expect: 2\n1")
    return command


@pytest.mark.parametrize(
    "words",
    [
        *(["info", "m.onnx"], ["print", "m.onnx"], ["graph", "m.onnx"], ["run", "m.onnx"]),
        ["check", f"m{CODES}.onnx"],
        ["run", "m.onnx", "--input", f"x{CODES}=1"],
        ["run", f"m{CODES}.onnx", "--fill", "ones", "--profile"],
        ["run", "m.onnx", "--fill", "ones", "--inputs", f"t{CODES}.npz"],
        ["compare", "m.onnx", "--fill", "ones", "--against", f"t{CODES}.npz"],
        ["cut", "m.onnx", "--to", f"m{CODES[:-1]}"],
        ["diff", f"m{CODES}.onnx", f"g{CODES}.relay"],
        ["opt", "m.onnx", "-p", "InferType", "--print-after-all"],
        ["test", "."],
        ["repl", "m.onnx"],
        ["info", "m.onnx", f"m{CODES}.onnx"],
    ],
    ids=lambda words: words[0],
)
def test_no_command_passes_a_code_on(command, words):
    _, out, err = command(*words, stdin=f":load t{CODES[:10]}\n:list\n:doc @main\n:doc a{CODES[:10]}\n")
    assert "owned" in out + err and not CONTROLS.search(out + err)


def test_nor_does_an_error_in_python():
    with pytest.raises(relay.RelayError) as raised:
        relay.parse("1")[f"f{CODES}"]
    assert r"f\x1b]0;owned\x07\x9b2J\r\x08\u202e" in str(raised.value)


def test_nor_does_any_string_of_a_programs_json(command):
    text = 'type T { C } fn [A](%x: Tensor[(n), int8], %y: A, Key="v") { (acme.op(%x, k="v") /* ty=int8 */, C) }'
    document = json.loads(relay.save_json(relay.parse(text)))
    strings = [node for node in document["nodes"] if "repr_str" in node]
    assert len(strings) > 5
    for node in strings:
        node["repr_str"] += CODES
        for name in "print", "graph", "info":
            assert not CONTROLS.search("".join(command(name, "-", stdin=json.dumps(document))[1:]))
        node["repr_str"] = node["repr_str"].removesuffix(CODES)


def test_nor_does_a_key_in_the_metadata(command):
    text = r"""on_device(1, virtual_device=VirtualDevice(device_type=2, target=Target(kind='cuda', attrs={'k': 4})))"""
    printed = relay.parse(text).astext().replace('"k"', json.dumps(f"k{CODES}"))
    out = command("print", "-", stdin=printed)[1]
    assert "owned" in out and not CONTROLS.search(out)
    assert relay.structural_equal(relay.parse(out), relay.parse(printed))
