import pickle

import numpy as np
import pytest
import torch
from torch import nn

import relay

pytest.importorskip("onnxscript")
pytestmark = pytest.mark.filterwarnings("ignore")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Embedding(9, 4), nn.Linear(4, 3)

    def forward(self, tokens, offset):
        hidden = self.mix(self.embed(tokens) + offset)
        return hidden.softmax(-1), hidden.sum(1)


def make_inputs(batch):
    return torch.randint(9, (batch, 5)), torch.rand(batch, 5, 4)


def assert_runs(imported, net, batch, names=("ids", "offset")):
    module, params = imported
    inputs = make_inputs(batch)
    found = relay.create_executor(mod=module, params=params).evaluate()(**dict(zip(names, map(np.asarray, inputs))))
    for ours, theirs in zip(found, net(*inputs), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


FORMS = {
    "traced": lambda net: torch.jit.trace(net, make_inputs(2)),
    "scripted": torch.jit.script,
    "plain": lambda net: net,
    "exported": lambda net: torch.export.export(net, make_inputs(2), dynamic_shapes=[{0: torch.export.Dim("b")}] * 2),
}


@pytest.mark.parametrize("batch", [3, relay.Any()], ids=["fixed", "any"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_model(form, batch):
    net, infos = Net().eval(), [("ids", ((batch, 5), "int64")), ("offset", [batch, 5, 4])]
    module, params = imported = relay.frontend.from_pytorch(FORMS[form](net), infos)
    assert str(module["main"].params[0].type_annotation) == f"Tensor[({batch}, 5), int64]"
    np.testing.assert_array_equal(params["embed.weight"], net.embed.weight.detach())
    assert_runs(imported, net, 3)


def test_a_trace_knows_its_dtypes():
    infos = [("ids", torch.Size([2, 5])), ("offset", (2, 5, 4))]
    assert_runs(relay.frontend.from_pytorch(FORMS["traced"](net := Net().eval()), infos), net, 2)


def test_programs_know_their_inputs():
    program = FORMS["exported"](net := Net().eval())
    assert_runs(relay.frontend.from_pytorch(program), net, 4, ("tokens", "offset"))
    assert_runs(relay.frontend.from_onnx(torch.onnx.export(program)), net, 4, ("tokens", "offset"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("net.pt", []), "must be a PyTorch module or an exported program, not a str"),
        ((Net(), {"x": (1, 2)}), r"must be \(name, shape\)"),
        ((Net(), [("x", [(1, 2), (1, 2)])]), "must be one tensor"),
        ((Net(), [("x", ((1, 2), "real"))]), "no dtype 'real'"),
        ((Net(), [], {"aten::add": print}), "custom_convert_map is not supported"),
        ((torch.jit.script(Net()), [("x", (1, 2))]), "torch.onnx.export failed"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(relay.RelayError, match=message):
        relay.frontend.from_pytorch(*arguments)


@pytest.mark.parametrize(
    ("name", "is_zip"), [("net.pt", True), ("NET.PTH", False), ("net.bin", True), ("net.ckpt", False)]
)
def test_no_command_opens_a_pytorch_file(name, is_zip, command, monkeypatch):
    torch.save(Net().state_dict(), name, _use_new_zipfile_serialization=is_zip)
    monkeypatch.setattr(pickle, "Unpickler", None)
    for verb in "info", "check", "run":
        status, out, err = command(verb, name)
        assert status and "relay.frontend.from_pytorch" in out + err
