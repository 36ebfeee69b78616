"""The Prelude and the standard library, from Python."""

import pytest

import relay
from relay.prelude import Prelude, StaticTensorArrayOps


def test_natural_numbers():
    prelude = Prelude(mod := relay.IRModule())
    mod.import_from_std("nat.rly")
    evaluate, function = relay.create_executor(mod=mod).evaluate, mod.get_global_var
    one, two = (relay.testing.make_nat_expr(prelude, n) for n in (1, 2))
    assert relay.testing.count(prelude, evaluate(function("nat_add")(function("nat_double")(two), one))) == 5
    assert relay.testing.count(prelude, evaluate(function("nat_double"))(relay.testing.make_nat_value(prelude, 4))) == 8
    digits = prelude.cons(relay.const(1), prelude.cons(relay.const(2), prelude.nil()))
    updated = function("nat_update")(digits, one, relay.const(7))
    assert evaluate(relay.Tuple([prelude.hd(updated), function("nat_nth")(updated, one)])) == (1, 7)
    with pytest.raises(relay.RelayError, match=r"it has core\.rly, nat"):
        mod.import_from_std("gradient.rly")


def test_static_tensor_arrays():
    prelude = Prelude()
    whole, row, rows = (StaticTensorArrayOps(prelude, "int32", shape) for shape in [(3, 2), (2,), (relay.Any(), 2)])
    for each in whole, row, rows:
        each.register()

    def value(tensor):
        return relay.create_executor(mod=prelude.mod).evaluate(rows.get_global_var("tensor_get_data")(tensor)).tolist()

    data, indices = relay.const([[1, 2], [3, 4], [5, 6]]), relay.const([2, 0])
    array = whole.get_global_var("tensor_array_unstack")(data)
    assert value(row.get_global_var("tensor_array_gather")(array, indices)) == [[5, 6], [1, 2]]
    scattered = row.get_global_var("tensor_array_scatter")(array, indices, array)
    assert value(row.get_global_var("tensor_array_stack")(scattered)) == [[3, 4], [3, 4], [1, 2]]
    empty, held = rows.get_global_var("tensor_array")(relay.const(2)), whole.get_ctor("tensor_constructor")(data)
    pieces = whole.get_global_var("tensor_array_split")(empty, held, relay.const([1, 2]))
    assert value(rows.get_global_var("tensor_array_read")(pieces, relay.const(1))) == [[3, 4], [5, 6]]
    assert value(rows.get_global_var("tensor_array_concat")(pieces)) == data.data.tolist()
