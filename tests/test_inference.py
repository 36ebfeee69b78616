import pytest
from support import check

import relay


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
