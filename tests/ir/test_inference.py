import pytest
from support import check, run

import relay
from relay.ir.inference.checker import Checker


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "def @main(%x: Tensor[(1, 3, 8, 8), float32], %w, %b) {"
            " nn.bias_add(nn.conv2d(%x, %w, channels=4, kernel_size=[3, 3]), %b) }",
            "fn (Tensor[(1, 3, 8, 8), float32], Tensor[(4, 3, 3, 3), float32], Tensor[(4), float32])"
            " -> Tensor[(1, 4, 6, 6), float32]",
        ),
        ("def @twice(%x) { %x + %x } def @main() { @twice([1, 2]) }", "fn () -> Tensor[(2), int32]"),
        ("def @first(%t) { %t.0 } def @main() { @first((1f, 2)) }", "fn () -> float32"),
        ("def @main() { let %f = fn [A](%x: A) { (%x, %x) }; (%f(1).0, %f(True).1) }", "fn () -> (int32, bool)"),
        ("def @main() { let %op = subtract; %op(1f, [1f, 2f]) }", "fn () -> Tensor[(2), float32]"),
        ("def @main() { let %r = ref(Nil); ref_write(%r, Cons(1u8, Nil)); %r }", "fn () -> ref(List[uint8])"),
        ("def @main() { Nil }", "fn () -> List[_]"),
        (
            "def @size[A](%l: List[A]) { match (%l) { Cons(_, %t) => 1 + @size(%t), Nil => 0 } }"
            "def @main() { (@size(Cons(1f, Nil)), @size(Cons((), Nil))) }",
            "fn () -> (int32, int32)",
        ),
        (
            "def @main(%x: Tensor[(?, 2), int8], %y: Tensor[(3, 2), int8]) { if (True) { %x } else { %y } }",
            "fn (Tensor[(?, 2), int8], Tensor[(3, 2), int8]) -> Tensor[(?, 2), int8]",
        ),
        (
            "def @main(%x: Tensor[(?), int32]) { Cons([1, 2], Cons(%x, Nil)) }",
            "fn (Tensor[(?), int32]) -> List[Tensor[(?), int32]]",
        ),
        ("def @main(%s: Storage[]) { %s }", "fn (Storage[]) -> Storage[]"),
        ("def @main(%n: int64) { (1 - sum(%n), where(True, %n, 0)) }", "fn (int64) -> (int64, int64)"),
        ("def @main(%n: int64) { stack((%n, -1), axis=0) }", "fn (int64) -> Tensor[(2), int64]"),
        ("def @f(%n) { %0 = 2; (%n * %0, %0) } def @main() { @f(1i64) }", "fn () -> (int64, int32)"),
        ("def @f(%x: Tensor[(n), int32]) { -%x } def @main() { @f([1, 2]) }", "fn () -> Tensor[(2), int32]"),
    ],
)
def test_inferred_type(text, expected):
    typed = check(text)
    assert str(typed["main"].checked_type) == expected
    assert relay.structural_equal(check(typed.astext()), typed)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def @main(%x) { %x }", "cannot infer the type of %x"),
        ("def @main() { fn (%x) { %x + %x } }", "cannot infer the type of this add"),
        ("def @main(%x: flaot32) { %x }", "unknown type flaot32; did you mean float32?"),
        ("def @main(%x: List) { %x }", "List takes 1 type argument, not 0"),
        ("def @helper() { 1 } def @main() { @hepler() }", "unknown function @hepler; did you mean @helper?"),
        ("def @main() -> int32 { 1f }", "returns float32, but its result type is int32"),
        ("def @main() { let %x: int8 = 1; %x }", "%x is declared as int8, but its value is int32"),
        ("def @f(%x: int8) { %x } def @main() { @f(1) }", "argument 1 of @f must be int8, but is int32"),
        ("def @main() { let %x = 1; %x(2) }", "%x is int32, which cannot be called"),
        ("def @main() { 1i64 + 1i32 }", "int64 and int32 differ"),
        ("def @main() { 1i64 + 1 /* ty=int32 */ }", "int64 and int32 differ"),
        ("def @main() { 1i8 + 1 }", "int8 and int32 differ"),
        ("def @main() { reshape(1, [1, 1]) }", "is given 2; attributes are given by name: newshape="),
        ("def @main() { cast(1, int8) }", "attributes are given by name: dtype="),
        ("def @main() { (1, 2).2 }", "has 2 fields, so there is no .2"),
        ("def @main() { if (1) { 1 } else { 2 } }", "must be a bool scalar, but is int32"),
        ("def @main() { let %f = fn (%x) { %x(%x) }; 1 }", "no type can contain itself"),
        ("def @f[A, B](%x: A) -> B { %x }", "returns A, but its result type is B"),
        ("def @f[A](%x: A) { %x + %x }", "must be a tensor, not A"),
        ("def @main() { match (Some(1)) { Some(%a, %b) => 1, None => 2 } }", "Some has 1 field"),
        ("def @main() { match ((Some(1), Nil)) { (None, _) => 1, (_, Nil) => 2 } }", "(Some(_), Cons(_, _))"),
        ("def @main() { free_var %x: int32; %x }", "%x is not bound"),
        (
            "def @f(%a: Tensor[(n), int32], %b: Tensor[(n), int32]) { %a } def @main() { @f([1], [1, 2]) }",
            "n cannot be both 1 and 2",
        ),
    ],
)
def test_refusal(text, message):
    with pytest.raises(relay.RelayTypeError, match=r"^test\.relay:1:") as raised:
        check(text)
    assert message in raised.value.message


def test_inference_returns_new_nodes_and_leaves_the_old_alone():
    module = relay.parse("def @main(%x: int32) { let %y = %x + 1; %y }")
    before = module.astext()
    main = relay.transform.InferType()(module)["main"]
    assert module.astext() == before
    assert main.ret_type == main.body.var.type_annotation == main.body.value.checked_type == relay.scalar_type("int32")
    with pytest.raises(relay.RelayError, match="InferType"):
        _ = module["main"].body.checked_type


def test_a_variable_bound_twice_is_refused():
    x = relay.Var("x", relay.scalar_type("int32"))
    module = relay.IRModule.from_expr(relay.Function([x], relay.Function([x], x)(x)))
    with pytest.raises(relay.RelayTypeError, match="%x is bound twice"):
        relay.transform.InferType()(module)


def test_only_text_has_integers_of_unstated_width():
    assert run("fn (%n: int64) { %n * 2 }", 2**40) == 2**41
    with pytest.raises(relay.RelayTypeError, match="int64 and int32 differ"):
        relay.transform.InferType()(relay.IRModule.from_expr(relay.var("n", "int64") + relay.const(2)))


def test_an_operator_that_is_registered_after_parsing_takes_its_meaning():
    module = relay.parse(
        "def @main(%x: float32) { late.scale(%x) /* ty=float32 */ + late.scale(%x, by=3) /* float32 */}"
    )
    checked_before = relay.transform.InferType()(module)

    @relay.register_op("late.scale", kernel=lambda data, *, by: data * by)
    def scale(data: relay.TensorType, *, by: float = 2.0):
        """A multiple."""
        return data

    for each in module, checked_before:
        assert relay.create_executor(mod=each).evaluate()(1.0) == 5


def test_free_sizes_and_type_variables_equal_only_themselves():
    n, m, a, b = relay.SizeVar("n"), relay.SizeVar("n"), relay.TypeVar("A"), relay.TypeVar("A")
    wide = [relay.TupleType([each] * 20) for each in (a, b)]
    returning = [relay.Function([], relay.const(1), relay.TensorType([each])) for each in (n, m)]
    for left, right in [(a, b), wide, returning, (relay.TensorType([n, m]), relay.TensorType([m, n]))]:
        assert relay.structural_equal(left, left) and not relay.structural_equal(left, right)
        assert relay.structural_equal(left, right, map_free_vars=True)

    def identity(ty, *type_params):
        x = relay.Var("x", ty)
        return relay.Function([x], x, ty, type_params)

    assert relay.structural_equal(identity(a, a), identity(b, b))
    assert relay.structural_equal(identity(relay.TensorType([n, m])), identity(relay.TensorType([m, n])))
    assert not relay.structural_equal(identity(relay.TensorType([n, n])), identity(relay.TensorType([m, n])))


@pytest.fixture
def visited(monkeypatch):
    """The number of nodes in each function or expression that goes through the checker."""
    sizes, original = [], Checker.check

    def counting(self, **options):
        sizes.append(len(self.order))
        original(self, **options)

    monkeypatch.setattr(Checker, "check", counting)
    return sizes


def test_a_module_is_checked_again_only_once_it_has_changed(visited):
    infer = relay.transform.InferType()
    typed = check("def @f(%x: int32) { %x } def @main(%x: int32) { @f(%x) }")
    relay.create_executor(mod=relay.transform.FoldConstant()(infer(typed.copy()))).evaluate()(1)
    assert len(visited) == 2
    assert infer(typed) is not typed
    changed = typed.copy()
    changed["f"] = relay.parse_expr("fn (%x: int8) { %x }")
    with pytest.raises(relay.RelayTypeError, match="must be int8"):
        infer(changed)
    del changed["f"]
    with pytest.raises(relay.RelayTypeError, match="unknown function @f"):
        infer(changed)


def test_a_module_is_checked_again_when_its_operator_is_declared_again():
    relay.register_op("again.op")(lambda data: data)
    typed = check("again.op(1)")
    relay.register_op("again.op")(lambda data: relay.scalar_type("bool"))
    with pytest.raises(relay.RelayTypeError, match="returns bool"):
        relay.transform.InferType()(typed)


@pytest.mark.parametrize(
    "layer",
    [
        relay.nn.relu,
        lambda x: relay.nn.dense(x, relay.var("w"), units=4),
        lambda x: relay.nn.batch_norm(x, *map(relay.var, "abcd"))[0],
        lambda x: relay.If(relay.const(True), x, -x),
    ],
)
def test_asking_for_the_type_after_each_builder_is_linear(layer, visited):
    x = relay.var("x", shape=(2, 4))
    for _ in range(1000):
        x = layer(x)
        assert relay.transform.InferTypeLocal(x) == x.checked_type == relay.TensorType((2, 4))
    assert sum(visited) <= 10_000


def test_a_local_type_may_rest_on_a_weight_that_an_earlier_call_decided():
    weight = relay.var("w")
    product = relay.nn.dense(relay.var("x", shape=(1, 4)), weight, units=4)
    assert relay.transform.InferTypeLocal(product) == relay.TensorType((1, 4))
    assert relay.transform.InferTypeLocal(product + weight) == relay.TensorType((4, 4))
    with pytest.raises(relay.RelayTypeError, match="float32 and int32 differ"):
        relay.transform.InferTypeLocal(product + relay.const(1))


@pytest.mark.parametrize("uses", ["ba", "aa", "xb"])
def test_a_chain_of_lets_may_not_use_a_variable_before_it_is_bound(uses):
    named = {name: relay.var(name, shape=()) for name in "xab"}
    first, second = (relay.exp(named[name]) for name in uses)
    body = relay.Let(named["a"], first, relay.Let(named["b"], second, named["b"]))
    with pytest.raises(relay.RelayTypeError, match="is used outside its scope"):
        relay.transform.InferType()(relay.IRModule.from_expr(relay.Function([named["x"]], body)))


def test_a_literal_is_not_taken_for_an_equal_one_of_another_dtype():
    check('arange(1, 5, 1, dtype="int32")')
    with pytest.raises(relay.RelayTypeError, match="start must be a scalar of int32"):
        check('arange(1f, 5f, 1f, dtype="int32")')


def test_an_integer_that_no_float_holds_is_refused_as_an_attribute():
    with pytest.raises(relay.RelayTypeError, match=r"^test.relay:1:1: clip: a_max must be a number"):
        check(f"clip(1f, a_min=0, a_max={10**350})")
