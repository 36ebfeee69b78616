"""State stays a parameter, and starts at the first values that an attribute of @main holds."""

from inspect import signature

import numpy as np
import pytest

import relay
from relay.cli.main import main
from relay.ir.passes.table import PASSES
from relay.ir.state import find_state, mark_state

SUMS = """def @main(%x: Tensor[(1, 2), float32], %w: Tensor[(2, 2), float32], %total: Tensor[(1, 2), float32],
    %count: int32, state=[["total", 1], ["count", -3]]) {
  %0 = nn.dense(%x + %total, %w);
  (nn.relu(%0), %0, %count + 1)
}"""
X, W = np.float32([[1, 2]]), np.float32([[1, 0], [0, -1]])
FIRST_CALL = [[[2, 0]], [[2, -3]], -2]


def listed(results):
    return [each.tolist() for each in results]


def first_values(module):
    return {param.name_hint: first.array.tolist() for param, first in find_state(module["main"]).items()}


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_state_that_is_not_given_starts_at_its_first_values(target):
    run = relay.create_executor(mod=relay.parse(SUMS), target=target, params={"w": W}).evaluate()
    _, total, count = run(X)
    assert listed(run(X)) == FIRST_CALL
    assert listed(run(X, total, count)) == listed(run(X, count=count, total=total)) == [[[3, 1]], [[3, 1]], -1]
    assert listed(run(X, count=7)) == [*FIRST_CALL[:2], 8]
    with pytest.raises(relay.RelayError, match=r"no input is given for %x: Tensor\[\(1, 2\), float32\]\n"):
        run()


def test_built_models_start_at_the_first_values():
    built = relay.build(relay.parse(SUMS), params={"w": W})
    module = relay.GraphModule(built["default"](relay.cpu()))
    assert module.get_input("total").tolist() == [[1, 1]]
    module.run(x=X)
    assert listed(map(module.get_output, range(3))) == listed(relay.VirtualMachine(built).run(X)) == FIRST_CALL


@pytest.mark.parametrize("first", [[[0.5, 0.5]], [[1, 2]], [[-0.0, -0.0]], [[np.nan, np.inf]], [[3e9, 3e9]], [[7, 7]]])
def test_first_values_keep_their_bits_in_text_and_json(first):
    module, first = relay.parse(SUMS), np.float32(first)
    module["main"] = mark_state(module["main"], {"total": relay.const(first), "count": relay.const(0)})
    for text in module.astext(), relay.save_json(module):
        again = relay.parse(text)
        assert relay.structural_equal(again, module)
        assert [bytes(each.raw) for each in find_state(again["main"]).values()] == [first.tobytes(), bytes(4)]


def needs_no_option(name):
    return all(each.default is not each.empty for each in signature(PASSES[name]).parameters.values())


@pytest.mark.parametrize("name", sorted(filter(needs_no_option, PASSES)))
def test_each_pass_keeps_state(name):
    module = relay.transform.InferType()(PASSES[name]()(relay.transform.InferType()(relay.parse(SUMS))))
    assert first_values(module) == {"total": [[1, 1]], "count": -3}
    assert listed(relay.create_executor(mod=module).evaluate()(X, W)) == FIRST_CALL


def test_a_function_that_loses_a_parameter_or_a_result_of_its_state_has_none():
    function = relay.parse(SUMS)["main"]
    assert find_state(relay.build_module.bind_params_by_name(function, {"w": W}))
    assert "state" not in relay.build_module.bind_params_by_name(function, {"count": np.int32(0)}).attrs
    shorter = relay.IRModule.from_expr(relay.function.FunctionWithFields(function, body=function.body[0]))
    assert not first_values(relay.transform.InferType()(shorter))


def test_another_attribute_of_that_name_means_nothing():
    assert not first_values(relay.parse('def @main(%x: int32, state="x") { %x }'))


def test_a_first_value_of_the_wrong_type_is_refused():
    with pytest.raises(relay.RelayTypeError, match=r"state %n is wrong: 300 does not fit int8"):
        relay.create_executor(mod=relay.parse('def @main(%n: int8, state=[["n", 300]]) { %n }')).evaluate()


def test_fill_does_not_touch_state(tmp_path, capsys):
    (path := tmp_path / "sums.relay").write_text(SUMS)
    assert main(["run", str(path), "--fill", "ones"]) == 0
    assert capsys.readouterr().out.strip() == "([[4f, 4f]], [[4f, 4f]], -2)"


@pytest.fixture
def running_total(tmp_path):
    """A .tflite file that adds its input to a variable, which starts at [10, 0.5]."""
    pytest.importorskip("tflite")
    from tflite_files import Graph, Layer, Tensor, constant, file_of

    def handle():
        return Layer("VAR_HANDLE", [], Tensor([], "resource"), "VarHandle", container="", shared_name="total")

    first, again, step, old, new = handle(), handle(), Tensor([2], name="step"), Tensor([2]), Tensor([2], name="new")
    start = Graph(first, Layer("ASSIGN_VARIABLE", [*first.outputs, constant([10, 0.5], "float32")], []))
    layers = (
        Layer("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=1),
        again,
        Layer("READ_VARIABLE", again.outputs, old),
        Layer("ADD", [old, step], new, "Add"),
        Layer("ASSIGN_VARIABLE", [*again.outputs, new], []),
    )
    (path := tmp_path / "total.tflite").write_bytes(file_of(Graph(*layers, inputs=[step], outputs=[new]), start))
    return path


@pytest.mark.parametrize(
    ("command", "output"),
    [("convert", "a.relay"), ("convert", "a.json"), ("print", "a.relay"), ("opt -p FoldConstant,FuseOps", "a.relay")],
)
def test_a_rewritten_tflite_model_streams_as_its_file_does(command, output, running_total, capsys):
    rewritten = running_total.with_name(output)
    assert main([*command.split(), str(running_total), "-o", str(rewritten)]) == 0
    for path in running_total, rewritten:
        run = relay.create_executor(mod=relay.load(path)).evaluate()
        result, total = run([1, 1])
        assert (result.tolist(), run([2, 2], total)[0].tolist()) == ([11, 1.5], [13, 3.5])
        assert main(["run", str(path), "--fill", "ones"]) == 0
        assert capsys.readouterr().out.strip() == "([11f, 1.5f], [11f, 1.5f])"
