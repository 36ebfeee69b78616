"""Checks a gradient against finite differences."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from relay.interp.values import flatten
from relay.ir import dtypes
from relay.ir.build import first_field
from relay.ir.errors import RelayError, require
from relay.ir.gradient import gradient
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Var
from relay.ir.tensor import Array
from relay.ir.traversal import rewrite
from relay.ir.types import TensorType, TupleType, Type
from relay.runtime.executor import create_executor
from relay.runtime.targets import Device


def check_grad(
    func: Function,
    inputs: Sequence[Any] | None = None,
    test_inputs: Sequence[Any] | None = None,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    scale: float | None = None,
    mean: float = 0,
    mode: str = "higher_order",
    target_devices: Iterable[tuple[str, Device | None]] | None = None,
    executor_kind: str = "debug",
) -> None:
    """Asserts that `gradient(func, mode=mode)` agrees with central differences of step `eps`.

    Without `inputs`, they are normal, with `mean` and the deviation `scale` (by default `10 * eps`). `test_inputs`
    are those of the `inputs` whose gradients are compared, by default all. The gradient runs on each pair of a target
    and a device in `target_devices`, by default the CPU. The differences are taken on the CPU, in float64.
    """
    func = _infer_function(func)
    if inputs is None:
        inputs = [_draw_normal(param.checked_type, mean, 10 * eps if scale is None else scale) for param in func.params]
    tested = [n for n, each in enumerate(inputs) if test_inputs is None or any(each is t for t in test_inputs)]
    require(tested, "there is no gradient to test: test_inputs must be some of the very objects in inputs")
    backward, differences = gradient(func, mode=mode), _Differences(func, inputs, mode)
    for target, device in target_devices or [("cpu", None)]:
        _, grads = create_executor(executor_kind, device=device, target=target).evaluate(backward)(*inputs)
        for n in tested:
            for tensor, grad in zip(flatten(differences.inputs[n]), flatten(grads[n]), strict=True):
                found, expected = np.asarray(grad, np.float64), np.zeros(tensor.shape)
                for index in np.ndindex(tensor.shape) if _is_float(tensor) else ():
                    expected[index] = differences.slope(tensor, index, eps)
                    if not np.isclose(found[index], expected[index], rtol, atol) and tensor.dtype == np.float64:
                        # The step may have crossed a kink, such as that of a ReLU.
                        expected[index] = differences.slope(tensor, index, eps / 256)
                subject = f"the gradient of %{func.params[n].name_hint} on {target} differs from finite differences"
                np.testing.assert_allclose(found, expected, rtol, atol, equal_nan=False, err_msg=subject)


def _infer_function(function: Expr) -> Function:
    return infer_module(IRModule.from_expr(function))["main"]


def _draw_normal(ty: Type, mean: float, scale: float) -> Any:
    if isinstance(ty, TupleType):
        return tuple(_draw_normal(field, mean, scale) for field in ty.fields)
    if not (isinstance(ty, TensorType) and ty.is_static):
        raise RelayError(f"inputs must be given, since a parameter has the type {ty}")
    return np.random.normal(mean, scale, ty.concrete_shape).astype(dtypes.to_numpy(ty.dtype))


def _is_float(tensor: Array) -> bool:
    return dtypes.is_float(dtypes.from_numpy(tensor.dtype))


class _Differences:
    """Finite differences of the sum that `gradient` differentiates, around its own copy of the inputs."""

    def __init__(self, func: Function, inputs: Sequence[Any], mode: str) -> None:
        if mode == "higher_order":
            summed, summed_type = first_field(func.body, func.checked_type.ret_type)
            func = _infer_function(Function(func.params, summed, summed_type))
        try:
            precise = _infer_function(rewrite(func, _widen_node))
        except RelayError:
            precise = func  # Some operators, such as the quantized ones, insist on float32.
        self._run = create_executor().evaluate(precise)
        self.inputs = [self._copy(value, param.checked_type) for value, param in zip(inputs, precise.params)]

    def _copy(self, value: Any, ty: Any) -> Any:
        if isinstance(ty, TupleType):
            return tuple(map(self._copy, value, ty.fields))
        return np.array(value, dtypes.to_numpy(ty.dtype))

    def slope(self, tensor: Array, index: tuple[int, ...], step: float) -> float:
        centre, results = tensor[index], []
        for shifted in (centre + step, centre - step):
            tensor[index] = shifted
            summed = flatten(self._run(*self.inputs))
            results.append([each.astype(np.float64) for each in summed if _is_float(each)])
        tensor[index] = centre
        return sum(float(np.sum(above - below)) for above, below in zip(*results)) / (2 * step)


def _widen_type(ty: Type) -> Type:
    if isinstance(ty, TensorType):
        return ty.with_dtype("float64") if dtypes.is_float(ty.dtype) else ty
    return ty.map(_widen_type)


def _widen_node(original: Expr, node: Expr) -> Expr:
    match node:
        case Var():
            return node.with_annotation(_widen_type(node.checked_type))
        case Constant() if _is_float(node.array):
            return Constant(node.array.astype(np.float64))
        case Function(params, body):
            return Function(params, body, _widen_type(original.checked_type.ret_type), node.type_params)
        case Call(op, args, attrs):
            wider = {name: "float64" for name in ("dtype", "out_dtype") if dtypes.is_float(attrs.get(name, ""))}
            return Call(op, args, {**attrs, **wider})
    return node
