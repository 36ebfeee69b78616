import json
import runpy

import pytest
from support import CORPUS, ROOT, check, needs_corpus

import relay
from relay.interp.kernel import kernels
from relay.ir.composite import composites
from relay.ir.op import OPERATORS

BUILT_IN = {name: op.declaration for name, op in OPERATORS.items() if OPERATORS.is_built_in(name)}


def test_what_is_generated_is_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "spec")
    generated = runpy.run_path(str(ROOT / "spec" / "generate.py"))["generated"]()
    assert set(ROOT.glob("api/**/*.pyi")) <= generated.keys(), "a stub that is left over hides its module"
    for path, text in generated.items():
        assert path.exists() and path.read_text(encoding="utf-8") == text, f"run spec/generate.py for {path}"


def test_every_operator_is_documented_and_runs_or_says_why_not():
    for name, declaration in BUILT_IN.items():
        assert declaration.doc, name
        assert bool(declaration.cannot_run) != (name in kernels() or name in composites()), name


@needs_corpus
def test_the_table_has_tvms_operators_and_attributes():
    theirs = json.loads((CORPUS / "operators.json").read_text(encoding="utf-8"))["operators"]
    assert BUILT_IN.keys() >= theirs.keys()
    attributes = {name: list(facts.get("attrs", ())) for name, facts in theirs.items()}
    differing = {
        name for name, each in attributes.items() if list(BUILT_IN[name].attributes) not in (each, [*each, "rounding"])
    }
    # docs/compatibility.md explains these.
    assert differing == {
        "arange",
        "argmax",
        "argmin",
        "relay.op.annotation.simulated_quantize",
        "scatter",
        "vm.invoke_tvm_op",
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('take(%x, 0, mode="clamp")', 'mode must be "clip" or'),
        ("sum(%x, axis=0)", "axis must be a list"),
        ("sum(%x, keepdims=2)", "keepdims must be True or False, not 2"),
        ("sum(%x, axsi=[0])", "no attribute axsi; did you mean axis?"),
        ('cast(%x, dtype="float33")', 'dtype must be a dtype, not "float33"'),
        ("clip(%x, a_min=0f)", "the attribute a_max must be given"),
        ("add(%x)", "takes 2 inputs (lhs, rhs), but is given 1"),
        ("concatenate(%x)", "must be a tuple of tensors"),
        ("exp((%x, %x))", "must be a tensor"),
    ],
)
def test_a_wrong_call_is_refused_by_the_checker_and_still_prints(call, message):
    text = f"def @main(%x: Tensor[(2), float32]) {{ {call} }}"
    module = relay.parse(text)
    assert relay.structural_equal(relay.parse(module.astext()), module)
    with pytest.raises(relay.RelayTypeError, match=r"^test\.relay:1:39: ") as raised:
        check(text)
    assert message in raised.value.message
