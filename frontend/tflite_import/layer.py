"""One operator of the model as its converter sees it, and the table of converters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from relay.frontend.tflite_import.model import OperatorOptions, TensorRecord
from relay.frontend.tflite_import.operand import LayerTensor, OperandValue
from relay.frontend.tflite_import.state import State
from relay.ir import dims, dtypes
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.composites.tflite import round_half_away
from relay.ir.dims import Shape
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Call, Expr, Function, Var
from relay.ir.support.registry import Registry
from relay.ir.types import TensorType

if TYPE_CHECKING:
    from relay.frontend.tflite_import.graph import Importer

Results: TypeAlias = OperandValue | list[Any]
Convert = TypeVar("Convert", bound=Callable[..., Results])

NO_ACTIVATION, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
BOUNDS = {RELU: (0, np.inf), RELU_N1_TO_1: (-1, 1), RELU6: (0, 6)}


class LayerConverter(NamedTuple):
    convert: Callable[..., Results]
    least: int
    most: float
    """How many inputs it takes."""
    only_moves: bool
    """Whether it only rearranges its first input, and so can do that to each part of a complex one."""


CONVERTERS = Registry[LayerConverter]("a converter for", "relay.frontend.tflite_import.operators")


def converter(*names: str, only_moves: bool = False) -> Callable[[Convert], Convert]:
    """Registers a function of a `Layer` and the operator's inputs, which gives its output or a list of them.

    An input that has a default may be left out by the model. A result is an expression, or an array if it is known.
    """

    def register(convert: Convert) -> Convert:
        _, *inputs = inspect.signature(convert).parameters.values()
        named = [each for each in inputs if each.kind != each.VAR_POSITIONAL]
        least = sum(each.default is each.empty for each in named)
        for name in names:
            CONVERTERS.add(name, LayerConverter(convert, least, len(named) if named == inputs else np.inf, only_moves))
        return convert

    return register


def with_type(value: Expr, ty: TensorType) -> Expr:
    """`value`, of whose shape `ty` knows more or less. A run checks it."""
    if value.checked_type == ty:
        return value
    var = Var("value", ty)
    return Call(Function([var], var), [value]).set_type(ty)


@dataclass
class Layer:
    importer: Importer
    state: State
    options: OperatorOptions
    outputs: Sequence[TensorRecord]
    is_pure: bool = True
    """Whether its outputs are constant if its inputs are."""

    @property
    def output(self) -> TensorRecord:
        require(self.outputs, "it has no output")
        return self.outputs[0]

    def stated_shape(self, rank: int, output: TensorRecord | None = None) -> Shape:
        """What the file promises of an output's shape. TFLite Micro goes by it where a shape is computed."""
        signature = (output or self.output).signature
        return signature if self.importer.has_stated_shapes and len(signature) == rank else (dims.ANY,) * rank

    def shape_from(self, sizes: LayerTensor) -> Sequence[int] | Expr:
        """The output's shape, which an input gives. As an attribute, an expression picks an operator's `dyn.` form."""
        if sizes.is_constant:
            return sizes.integers
        stated = self.stated_shape(rank := len(self.output.signature))
        return stated if sizes.shape == (rank,) and dims.is_static(stated) else sizes.expr

    def size_from(self, size: LayerTensor, rank: int, axis: int) -> int | Expr:
        """One size of the output, which an input gives."""
        stated = size.integer if size.is_constant else self.stated_shape(rank)[axis]
        return stated if isinstance(stated, int) else cast_to(reshape_to(size.expr, ()), "int32")

    def image_size_from(self, sizes: LayerTensor, rank: int) -> Shape:
        """The spatial sizes of the output, as far as they are known. `sizes` has either those or the whole shape."""
        if sizes.is_constant:
            return tuple(sizes.integers[1:-1] if len(sizes.integers) == rank else sizes.integers)
        return self.stated_shape(rank)[1:-1]

    def narrow(self, result: Expr) -> Expr:
        """The output, with those of its unknown sizes that the file states."""
        ty = tensor_type(result)
        pairs = zip(ty.shape, self.stated_shape(ty.rank))
        return with_type(result, ty.with_shape(size if isinstance(size, int) else stated for size, stated in pairs))

    @property
    def follows_tvm(self) -> bool:
        """Whether to build what TVM's importer builds, as far as that computes the model's function."""
        return self.importer.follows_tvm

    def is_exact(self, data: TensorRecord) -> bool:
        """Whether to compute on `data` with TFLite's integer arithmetic."""
        return not self.follows_tvm and data.is_quantized

    @property
    def rounding(self) -> str:
        return "None" if self.follows_tvm else "TFLITE"

    def reshape(self, data: Expr, shape: Shape) -> Expr:
        """TVM reshapes even where that changes nothing."""
        is_kept = self.follows_tvm and dims.is_static(shape) and 0 not in shape
        return call("reshape", data, newshape=shape) if is_kept else reshape_to(data, shape)

    def square(self, data: Expr) -> Expr:
        return call("power", data, const_like(2, data)) if self.follows_tvm else data * data

    def quantize(self, real: Expr, like: TensorRecord | None = None) -> Expr:
        """Real numbers in the form of the output, or of `like`."""
        like = like or self.output
        return call("qnn.quantize", real, *like.quantization, out_dtype=like.dtype) if like.is_quantized else real

    def requantize(
        self, data: Expr, scale: Any, zero_point: int = 0, axis: int = -1, like: TensorRecord | None = None
    ) -> Expr:
        """Integers in the form of the output, or of `like`. TVM's arithmetic has only float32 for `scale`."""
        like = like or self.output
        is_wide = not self.follows_tvm and (np.float32(scale) != np.float64(scale)).any()
        inputs = const(scale, "float64" if is_wide else "float32"), const(zero_point, "int32"), *like.quantization
        return call("qnn.requantize", data, *inputs, axis=axis, rounding=self.rounding, out_dtype=like.dtype)

    def clip(self, data: Expr, low: float, high: float, like: TensorRecord | None = None) -> Expr:
        """`data`, in the form of the output or of `like`, kept between two real numbers."""
        like = like or self.output
        if like.is_quantized:
            if self.follows_tvm:
                steps = np.round(np.array([low, high]) / float(like.scale))
            else:
                steps = round_half_away(np.array([low, high], np.float32) / like.scale)
            low, high = np.clip(steps + like.zero_point, *dtypes.integer_range(like.dtype)).tolist()
        elif (low, high) == BOUNDS[RELU]:
            return call("nn.relu", data)
        return call("clip", data, a_min=low, a_max=high)

    def apply_activation(self, data: Expr) -> Expr:
        """`data` after the activation that is fused into the operator."""
        code = self.options["fused_activation_function"]
        if code in BOUNDS:
            return self.clip(data, *BOUNDS[code])
        if code != NO_ACTIVATION:
            # The runtimes skip it, although the schema lets a model ask for it.
            raise RelayError(f"the fused activation with the code {code} is not supported")
        return data
