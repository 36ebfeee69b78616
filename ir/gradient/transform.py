"""`gradient`, which checks a function and chooses how to differentiate it."""

from relay.ir.analysis.call_graph import list_callees
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constructor, Expr, Function, GlobalVar, Var
from relay.ir.op import Op
from relay.ir.support.memory import pause_collector
from relay.ir.traversal import reachable, rewrite
from relay.ir.types import FuncType, RefType, TupleType

MODES = ("higher_order", "first_order")


def gradient(func: Function | GlobalVar, mod: IRModule | None = None, mode: str = "higher_order") -> Function:
    """A function with the parameters of `func` that returns `(value, (a gradient for each parameter))`.

    The gradients are those of the sum of the floats in the value. Integers and bools get zeros. As in TVM, the mode
    "higher_order" takes only the first field of a value that is a tuple, and "first_order" takes them all.

    A program without branches, recursion, references or data types gives plain dataflow. Any other is refused in the
    mode "first_order", and otherwise records a tape as it runs. `mod` holds the global functions and data types that
    `func` uses, and gets the helpers that the result calls.
    """
    # These load NumPy, which checking a program does without.
    from relay.ir.gradient.duals import Duals
    from relay.ir.gradient.straight_line import NotStraightLine, differentiate_straight_line
    from relay.ir.gradient.tape import differentiate_with_tape

    require(mode in MODES, f"unknown mode {mode}; the modes are {' and '.join(MODES)}")
    mod = IRModule() if mod is None else mod
    func = mod[func] if isinstance(func, GlobalVar) else func
    require(isinstance(func, Function), f"only a function has a gradient, not a {type(func).__name__}")
    if func.type_params:
        raise RelayError("cannot differentiate a function that has type parameters", func.span)
    with pause_collector():
        duals = Duals(mod)
        name = duals.fresh_name("differentiated")
        typed = infer_module(_program(func, name, mod))
        signature = typed[name].checked_type
        for part in TupleType(signature.parts).walk():
            if isinstance(part, FuncType | RefType):
                raise RelayError(f"cannot differentiate a function that takes or returns {part}", func.span)
        params = [param.with_annotation(param.checked_type) for param in typed[name].params]
        try:
            body = differentiate_straight_line(typed, name, params, every_field=mode == "first_order")
        except NotStraightLine as obstacle:
            if mode == "first_order":
                message = f'the mode "first_order" cannot differentiate {obstacle.message}; use "higher_order"'
                raise RelayError(message, obstacle.span or func.span) from None
            body = differentiate_with_tape(typed, name, params, duals)
    mod.update(duals.added)
    return Function(params, body, TupleType([signature.ret_type, TupleType(signature.arg_types)]), span=func.span)


def _program(func: Function, name: str, mod: IRModule) -> IRModule:
    """A module of `func`, called `name`, and of the functions that it reaches."""
    program = IRModule(type_definitions=mod.type_definitions)

    def list_new_callees(caller: str) -> list[str]:
        program[caller] = rewrite(func if caller == name else mod[caller], _with_functions_for_values)
        return [callee for callee in list_callees(program[caller]) if callee in mod]

    reachable([name], list_new_callees)
    return program


def _with_functions_for_values(_: Expr, node: Expr) -> Expr:
    """Wraps in a function each operator and constructor that `node` uses as a value, so that all are only called."""
    values = node.operands
    if not any(isinstance(value, Op | Constructor) for value in values):
        return node
    return node.with_children([*(_as_function(value, node) for value in values), *node.children[len(values) :]])


def _as_function(value: Expr, user: Expr) -> Expr:
    if isinstance(value, Constructor):
        params = [Var("field") for _ in value.inputs]
    elif isinstance(value, Op) and value.declaration:
        params = list(map(Var, value.declaration.inputs))
    else:
        return value
    return Function(params, Call(value, params, span=user.span), span=user.span)
