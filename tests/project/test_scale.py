"""Depth and size. The chains are ten times Python's recursion limit; bench/cpu.py times those of 100,000."""

import pickle

import pytest
from support import check, run

import relay

LENGTH = 10_000
CHAINS = {
    "calls": "%0 = %x;" + "".join(f"%{n + 1} = %{n} + 1;" for n in range(LENGTH)) + f"%{LENGTH}",
    "lets": "let %a = %x;" + "let %a = %a + 1;" * LENGTH + "%a",
    "nested calls": "add(1, " * LENGTH + "%x" + ")" * LENGTH,
    "infix": "%x" + " + 1" * LENGTH,
    "waiting for a type": "(fn (%y) { %y" + " + 1" * LENGTH + "})(%x)",
}


def exercise(module):
    """Puts a module through all that walks it, and gives its @main."""
    typed = relay.transform.InferType()(module)
    copies = relay.parse(typed.astext()), pickle.loads(pickle.dumps(typed))
    assert all(relay.structural_equal(typed, copy) for copy in copies)
    assert relay.structural_hash(typed) == relay.structural_hash(copies[0])
    return relay.create_executor(mod=copies[1]).evaluate()


@pytest.mark.parametrize("body", CHAINS.values(), ids=CHAINS)
def test_a_long_chain(body):
    assert exercise(relay.parse(f"def @main(%x: int32) {{ {body} }}"))(5) == LENGTH + 5


def test_a_long_chain_of_globals():
    text = "".join(f"def @f{n}(%x: int32) {{ 1 + @f{n + 1}(%x) }}" for n in range(2000))
    assert exercise(relay.parse(text + "def @f2000(%x: int32) { %x } def @main() { @f0(0) }"))() == 2000


def test_a_dag_costs_only_its_nodes():
    body = "%0 = 1i64;" + "".join(f"%{n + 1} = %{n} + %{n};" for n in range(60)) + "%60"
    assert exercise(relay.parse(body))() == 2**60


def test_blocks_nest_past_pythons_recursion_limit():
    arms = "".join(f"if (%x == {n}) {{ {-n} }} else " for n in range(1500))
    assert exercise(relay.parse(f"fn (%x: int32) {{ {arms} {{ 1 }} }}"))(1499) == -1499


def test_tail_calls_take_no_depth(monkeypatch):
    monkeypatch.setattr(relay.limits, "call_depth", 10)
    text = """
    def @even(%n: int32) -> bool { match (Some(%n)) { _ => if (%n == 0) { True } else { let %r = @odd(%n - 1); %r } } }
    def @odd(%n: int32) -> bool { if (%n == 0) { False } else { @even(%n - 1) } }
    def @main() { @even(1000) }
    """
    assert run(text)


def test_recursion_goes_deep_and_builds_a_long_list():
    node = run("def @f(%n: int32) { if (%n == 0) { Nil } else { Cons(%n, @f(%n - 1)) } } @f(100000)")
    assert node.fields[0] == 100_000 and repr(node).endswith("...")


def test_endless_recursion_stops(monkeypatch):
    monkeypatch.setattr(relay.limits, "call_depth", 5000)
    with pytest.raises(relay.RelayRuntimeError, match="call depth is past the limit of 5,000"):
        run("def @main() -> int32 { 1 + @main() }")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("fn () {" * 5000 + "1" + "}" * 5000, "block_depth"),
        ("fn (%x: " + "(" * 5000 + "int32" + ",)" * 5000 + ") { %x }", "type_depth"),
        ("(" * 5000 + "1" + ",)" * 5000, "type_depth"),
        ("Some(" * 5000 + "1" + ")" * 5000, "type_depth"),
        ("[" * 5000 + "1f" + "]" * 5000, "type_depth"),
        ("sum(1, axis=" + "[" * 5000 + "]" * 5000 + ")", "type_depth"),
        ("match (1) { " + "(" * 5000 + "_" + ",)" * 5000 + " => 1 }", "type_depth"),
        ("%0 = 1;" + "%0 = (%0, %0);" * 60 + "%0", "type_size"),
        (
            "%0 = Nil;" + "%0 = (%0, %0);" * 60 + "%1 = Nil;" + "%1 = (%1, %1);" * 60 + "if True {%0} else {%1}",
            "type_size",
        ),
        ("fn (%shape: Tensor[(2147483647), int32]) { dyn.sparse_to_dense(0, 1, 0, %shape) }", "type_size"),
        ('ones(shape=[100000, 100000, 100000], dtype="float32")', "tensor_bytes"),
        ('def @f(%n: int64) { arange(0i64, %n, 1i64, dtype="int64") } @f(100000000000000)', "tensor_bytes"),
    ],
    ids=lambda value: value[:12],
)
def test_past_a_limit_a_program_is_refused(text, limit):
    with pytest.raises(relay.RelayError, match=rf"relay\.limits\.{limit}"):
        run(text)


def test_a_dimension_that_needs_64_bits_does_not_change_argmax_when_printed():
    module = relay.parse("argmax(broadcast_to(1f, shape=[3000000000, 2]), axis=[1])")
    assert relay.structural_equal(relay.parse(module.astext()), module)


def test_a_limit_can_be_raised(monkeypatch):
    text = "(" * 120 + "1" + ",)" * 120
    monkeypatch.setattr(relay.limits, "type_depth", 150)
    assert check(text)["main"].ret_type.depth == 121


def test_a_long_list_is_pickled():
    node = run("def @f(%n: int32) { if (%n == 0) { Nil } else { Cons((%n, ()), @f(%n - 1)) } } @f(10000)")
    node, counts = pickle.loads(pickle.dumps(node)), []
    while node.fields:
        (count, _), node = node.fields
        counts.append(int(count))
    assert counts == list(range(10000, 0, -1))
    literal = relay.parse("Cons(1, " * LENGTH + "Nil" + ")" * LENGTH)
    assert relay.structural_equal(pickle.loads(pickle.dumps(literal)), literal)


def test_a_match_with_many_constructors():
    data = f"type T {{ {', '.join(f'C{n}' for n in range(LENGTH))} }}"
    arms = "".join(f"C{n} => {n}," for n in range(1, LENGTH))
    assert run(f"{data} match (C77) {{ {arms} C0 => 0 }}") == 77
    with pytest.raises(relay.RelayTypeError, match="no arm for C0;"):
        check(f"{data} match (C77) {{ {arms} }}")
