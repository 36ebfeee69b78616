import subprocess
import sys

import numpy as np
import pytest
from support import check, run

import relay
from relay.grammar.library import prelude
from relay.interp.display import show
from relay.ir import dtypes
from relay.prelude import Prelude

DIGITS = "Cons(1, Cons(2, Cons(3, Nil)))"
TREE = "Rose(1, Cons(Rose(2, Nil), Cons(Rose(3, Nil), Nil)))"
COUNT_DOWN = "fn (%n: int32) { if (%n == 0) { None } else { Some((%n - 1, %n)) } }"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("@id(2f)", "2f"),
        ("@compose(fn (%x) { %x * 2 }, fn (%x) { %x + 1 })(3)", "8"),
        ("@flip(fn (%a, %b) { %a - %b })(1, 5)", "4"),
        ("@iterate(fn (%x) { %x * 2 }, 5)(1)", "32"),
        (f"(@hd({DIGITS}), @tl({DIGITS}), @nth({DIGITS}, 2))", "(1, Cons(2, Cons(3, Nil)), 3)"),
        (f"(@length({DIGITS}), @sum({DIGITS}))", "(3, 6)"),
        (f"@update({DIGITS}, 1, 9)", "Cons(1, Cons(9, Cons(3, Nil)))"),
        (f"@foldl(fn (%total, %x) {{ %total * 10 + %x }}, 0, {DIGITS})", "123"),
        (f"@foldr(fn (%x, %total) {{ %total * 10 + %x }}, 0, {DIGITS})", "321"),
        (f"@foldr1(fn (%x, %total) {{ %x - %total }}, {DIGITS})", "2"),
        (f"@rev({DIGITS})", "Cons(3, Cons(2, Cons(1, Nil)))"),
        ("@concat(Cons(1, Cons(2, Nil)), Cons(3, Nil))", DIGITS),
        (f"@map(fn (%x) {{ %x > 1 }}, {DIGITS})", "Cons(False, Cons(True, Cons(True, Nil)))"),
        (f"@filter(fn (%x) {{ %x != 2 }}, {DIGITS})", "Cons(1, Cons(3, Nil))"),
        (f"@zip({DIGITS}, Cons(5f, Cons(6f, Nil)))", "Cons((1, 5f), Cons((2, 6f), Nil))"),
        (f"@map_accumr(fn (%s, %x) {{ (%s + %x, %s) }}, 0, {DIGITS})", "(6, Cons(5, Cons(3, Cons(0, Nil))))"),
        (f"@map_accuml(fn (%s, %x) {{ (%s + %x, %s) }}, 0, {DIGITS})", "(6, Cons(3, Cons(1, Cons(0, Nil))))"),
        (f"@unfoldr({COUNT_DOWN}, 3)", "Cons(3, Cons(2, Cons(1, Nil)))"),
        (f"@unfoldl({COUNT_DOWN}, 3)", DIGITS),
        (f"@size({TREE})", "3"),
        (f"@tmap(fn (%x) {{ -%x }}, {TREE})", "Rose(-1, Cons(Rose(-2, Nil), Cons(Rose(-3, Nil), Nil)))"),
    ],
    ids=lambda text: text[:12],
)
def test_lists_options_and_trees(text, value):
    assert show(run(text)) == value


def test_list_functions_take_no_call_depth(monkeypatch):
    monkeypatch.setattr(relay.limits, "call_depth", 20)
    assert run(f"@sum(@map(fn (%x) {{ %x * 2 }}, @unfoldr({COUNT_DOWN}, 100)))") == 10_100


def test_a_files_own_definition_wins_without_changing_the_prelude():
    assert run(f"def @foldl() {{ 7 }} (@foldl(), @length({DIGITS}))") == (7, 3)


def test_only_what_is_used_is_printed():
    assert {var.name_hint for var in relay.parse(f"@length({DIGITS})")} == {"main", "length", "foldl"}


def test_it_is_not_read_until_it_is_used():
    script = """
import relay
from relay.grammar.library.prelude import load_library
relay.prelude.Prelude(relay.parse("nn.relu(exp(1f))"))
print(load_library.cache_info().currsize)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "0\n"


@pytest.mark.parametrize("dtype", dtypes.RUNNABLE)
def test_it_is_well_typed_for_every_dtype(dtype):
    typed = check(prelude.load_library(dtype).astext())
    assert typed[f"tensor_array_{dtype}"].ret_type.args[0].func.name_hint == f"tensor_{dtype}_t"


def test_python_gets_definitions_under_both_sets_of_names():
    mod = relay.IRModule()
    p = Prelude(mod)
    _, cons, nil = mod.get_type("List")
    assert p.get_var("tensor_array", "int32") is p.get_global_var("tensor_array", "int32")
    assert p.get_var("tensor2", "int32") is p.get_tensor_ctor("tensor2", "int32")
    assert p.get_type("tensor_t", "int32") in mod
    assert relay.create_executor(mod=mod).evaluate(p.length(cons(relay.const(1), nil()))) == 1
    assert mod[p.sum].checked_type.ret_type == relay.scalar_type("int32")
    assert relay.create_executor(mod=mod).evaluate(nil()).tag == nil.tag != cons.tag
    with pytest.raises(relay.RelayError, match="did you mean tensor_array_read_int32"):
        p.get_var("tensor_array_raed", "int32")


class Arrays:
    """Builds calls of the tensor-array functions of one dtype, and evaluates them to nested lists."""

    def __init__(self, dtype):
        self.dtype, self.prelude = dtype, Prelude(relay.IRModule())

    def __getattr__(self, name):
        return self.prelude.get_var(name, self.dtype)

    def tensor(self, values):
        return getattr(self, f"tensor{np.ndim(values)}")(relay.const(values, self.dtype))

    def of(self, *elements):
        array = self.tensor_array(relay.const(len(elements)))
        for index, element in enumerate(elements):
            array = self.tensor_array_write(array, relay.const(index), self.tensor(element))
        return array

    def value(self, expr):
        self.prelude.mod["main"] = relay.Function([], expr)
        return self.plain(relay.create_executor("vm", mod=self.prelude.mod, target="llvm").evaluate()())

    def plain(self, value):
        name, fields = value.constructor.name_hint, value.fields
        if name in ("Cons", "Nil"):
            return [self.plain(fields[0]), *self.plain(fields[1])] if fields else []
        if not fields:
            return None
        assert (name, fields[0].dtype) == (f"tensor{fields[0].ndim}_{self.dtype}", self.dtype)
        return fields[0].numpy().tolist()


@pytest.fixture(params=["float32", "int32"])
def arrays(request):
    return Arrays(request.param)


def counting(rank):
    return np.arange(3 * 2 ** (rank - 1)).reshape(3, *[2] * (rank - 1)) if rank else np.array(5)


def test_tensor_array_is_empty_until_written(arrays):
    array = arrays.tensor_array(relay.const(3))
    assert arrays.value(array) == [None] * 3
    assert arrays.value(arrays.tensor_array_write(array, relay.const(1), arrays.tensor([4, 5]))) == [None, [4, 5], None]


def test_tensor_array_read(arrays):
    assert arrays.value(arrays.tensor_array_read(arrays.of(1, [[2, 3]]), relay.const(1))) == [[2, 3]]
    with pytest.raises(relay.RelayRuntimeError, match="no arm of the match fits Nil"):
        arrays.value(arrays.tensor_array_read(arrays.of(1), relay.const(1)))


@pytest.mark.parametrize("rank", range(6))
def test_tensor_array_stack_and_tensor_expand_dims(arrays, rank):
    parts = [counting(rank) + offset for offset in range(3)]
    assert arrays.value(arrays.tensor_array_stack(arrays.of(*parts))) == np.stack(parts).tolist()
    assert arrays.value(arrays.tensor_expand_dims(arrays.tensor(parts[0]))) == [parts[0].tolist()]


@pytest.mark.parametrize("rank", range(1, 7))
def test_tensor_array_unstack(arrays, rank):
    unstack = getattr(arrays, f"tensor_array_unstack_tensor{rank}")
    assert arrays.value(unstack(relay.const(counting(rank), arrays.dtype))) == counting(rank).tolist()


@pytest.mark.parametrize("rank", range(1, 7))
def test_tensor_take_and_tensor_concatenate(arrays, rank):
    data = counting(rank)
    taken = arrays.tensor_take(arrays.tensor(data), relay.const(1), relay.const(3))
    assert arrays.value(taken) == data[1:3].tolist()
    assert arrays.value(arrays.tensor_concatenate(taken, arrays.tensor(data))) == [*data[1:].tolist(), *data.tolist()]


def test_tensor_array_concat(arrays):
    assert arrays.value(arrays.tensor_array_concat(arrays.of([1], [2, 3], [4], [5, 6], [7]))) == [1, 2, 3, 4, 5, 6, 7]


def test_tensor_array_scatter(arrays):
    scattered = arrays.tensor_array_scatter(arrays.of(1, 2, 3), relay.const([2, 0]), arrays.of([7], [8]))
    assert arrays.value(scattered) == [[8], 2, [7]]


def test_tensor_array_gather(arrays):
    gathered = arrays.tensor_array_gather(arrays.of([1, 2], [3, 4], [5, 6]), relay.const([2, 0, 2]))
    assert arrays.value(gathered) == [[5, 6], [1, 2], [5, 6]]


def test_tensor_array_split(arrays):
    split = arrays.tensor_array_split(arrays.of(0, 0, 9), arrays.tensor([1, 2, 3, 4]), relay.const([3, 1]))
    assert arrays.value(split) == [[1, 2, 3], [4], 9]
