import numpy as np
import pytest
from support import run

import relay
from relay.interp.display import show

LOG = """
def @note(%log: ref(int32), %digit: int32) { ref_write(%log, ref_read(%log) * 10 + %digit); %digit }
def @main(%c: bool) { let %log = ref(0); BODY; ref_read(%log) }
"""


@pytest.mark.parametrize(
    ("body", "if_true", "if_false"),
    [
        ("(@note(%log, 1), @note(%log, 2))", 12, 12),
        ("(@note(%log, 3); fn (%a, %b) { %a + %b })(@note(%log, 1), @note(%log, 2))", 123, 123),
        ("%0 = @note(%log, 1); (%0, @note(%log, 2), %0)", 12, 12),
        ("%0 = @note(%log, 1); @note(%log, 2); %0", 21, 21),
        ("%0 = @note(%log, 1); if (%c) { %0 } else { 0 }", 1, 0),
        ("%0 = @note(%log, 1); if (%c) { @note(%log, 2); %0 } else { %0 }", 12, 1),
        ("%0 = @note(%log, 1); (if (%c) { @note(%log, 2); %0 } else { 0 }, %0)", 12, 1),
        ("%0 = @note(%log, 1); let %f = fn () { %0 }; (%f(), %f())", 11, 11),
        ("%0 = @note(%log, 1); let %f = fn () { %0 }; (%f(), %f(), %0)", 1, 1),
        ("let %unused = @note(%log, 1); if (%c) { %unused } else { 0 }", 1, 1),
        ("%0 = @note(%log, 1); 0", 0, 0),
    ],
)
def test_order_of_evaluation(body, if_true, if_false):
    text = LOG.replace("BODY", body)
    for program in (text, relay.parse(text).astext()):
        assert (run(program, True), run(program, False)) == (if_true, if_false)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("let %fact = fn (%n) { if (%n == 0) { 1 } else { %n * %fact(%n - 1) } }; %fact(5)", "120"),
        ("let %adder = fn (%a: int32) { fn (%b: int32) { fn () { %a + %b } } }; %adder(1)(2)()", "3"),
        ("match ((Some(2), 3)) { (None, _) => 0, (Some(%a), %b) => %a * %b }", "6"),
        ("let %x = match (Cons(1, Nil)) { Nil => 0, _ => 1 }; let %wrap = Some; %wrap(%x)", "Some(1)"),
        ("let %op = negative; %op([1f, -2.5f])", "[-1f, 2.5f]"),
        ("let %r = ref(1); let %alias = %r; ref_write(%alias, 2); (%r, ())", "(ref(2), ())"),
        ("(255u8 + 1u8, -7 / 2, mod(-7, 2), round(2.5f), 1f / 0f)", "(0u8, -3, -1, 3f, inff)"),
        ("def @foldl(%x: int32) { %x } def @main() { @foldl(4) }", "4"),
    ],
)
def test_value(text, shown):
    assert show(run(text)) == shown


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("def @f(%n: int32) {\n 1 / %n }\ndef @main() { @f(0) }", 2, "integer division by zero"),
        ("def @main() {\n match? (Some(1)) { None => 0 } }", 2, "no arm of the match fits Some"),
        ("def @f(%x: Tensor[(?), int32]) -> Tensor[(3), int32] { %x }\ndef @main() { @f([1]) }", 1, "the result must"),
        (
            "def @f(%x: Tensor[(?), int32]) {\n let %y: Tensor[(3), int32] = %x; %y }\ndef @main() { @f([1]) }",
            2,
            "%y must be Tensor[(3), int32], but is Tensor[(1), int32]",
        ),
        ('def @main() { cast(1, dtype="custom[posit]32") }', 1, "not computed with"),
    ],
)
def test_a_fault_at_run_time_has_its_line(text, line, message):
    with pytest.raises(relay.RelayRuntimeError) as raised:
        run(text)
    assert raised.value.span.line == line and message in raised.value.message


PAIR = "def @main(%left: Tensor[(n, 2), float32], %right: (Tensor[(n), int8],)) { %left }"
LEFT, RIGHT = np.zeros((3, 2), np.float32), (np.zeros(3, np.int8),)


@pytest.mark.parametrize(
    ("args", "named", "message"),
    [
        ([LEFT], {}, "no input is given for %right: (Tensor[(n), int8],)"),
        ([LEFT], {"rihgt": RIGHT}, "no parameter %rihgt; did you mean %right?"),
        ([LEFT, RIGHT, 1], {}, "2 inputs expected, but 3 given"),
        ([LEFT.T, RIGHT], {}, "%left must be Tensor[(n, 2), float32], but the input is Tensor[(2, 3), float32]"),
        ([LEFT.astype("float64"), RIGHT], {}, "the input is Tensor[(3, 2), float64]"),
        ([LEFT, ([1, 2, 300],)], {}, "the number 300, which int8 cannot hold"),
        ([LEFT, "text"], {}, "a Python str"),
        ([LEFT[:2], RIGHT], {}, "n cannot be both 2 and 3"),
    ],
)
def test_a_wrong_input_is_named(args, named, message):
    with pytest.raises(relay.RelayTypeError) as raised:
        run(PAIR, *args, **named)
    assert message in raised.value.message


def test_results_share_memory_with_nothing():
    main = relay.create_executor("vm", relay.parse("fn (%x: Tensor[(2), int32]) { (%x, [1, 2]) }")).evaluate()
    given = np.int32([5, 6])
    for result in main(given):
        result[:] = 0
    assert given.tolist() == [5, 6]
    assert [each.asnumpy().tolist() for each in main(x=given)] == [[5, 6], [1, 2]]


def test_functions_and_data_values_pass_through_python():
    module = relay.parse(
        """
        def @adder(%n: int32) { fn (%m: int32) { %n + %m } }
        def @apply(%f: fn (int32) -> int32, %o: Option[int32]) { match (%o) { Some(%n) => Some(%f(%n)), None => %o } }
        """
    )
    executor = relay.create_executor(mod=module, device=relay.cpu(), target="llvm")
    add_two = executor.evaluate(module.get_global_var("adder"))(2)
    some = executor.evaluate(relay.parse_expr("Some(3)"))
    result = executor.evaluate(module.get_global_var("apply"))(add_two, some)
    assert (add_two(1), result.constructor.name_hint, result.fields[0]) == (3, "Some", 5)
