"""One operator of the model as its converter sees it, and the table of converters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from relay.frontend.tflite_import.model import Options, Tensor
from relay.frontend.tflite_import.operand import Operand, Value
from relay.frontend.tflite_import.state import State
from relay.ir import dims, dtypes
from relay.ir.build import call, const
from relay.ir.composites.tflite import round_half_away
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Expr
from relay.ir.registry import Registry

if TYPE_CHECKING:
    from relay.frontend.tflite_import.graph import Importer

Results: TypeAlias = Value | list[Any]
Convert = TypeVar("Convert", bound=Callable[..., Results])

NO_ACTIVATION, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
BOUNDS = {RELU: (0, np.inf), RELU_N1_TO_1: (-1, 1), RELU6: (0, 6)}


class Converter(NamedTuple):
    convert: Callable[..., Results]
    least: int
    most: float
    """How many inputs it takes."""
    only_moves: bool
    """Whether it only rearranges its first input, and so can do that to each part of a complex one."""


CONVERTERS = Registry[Converter]("a converter for", "relay.frontend.tflite_import.operators")


def converter(*names: str, only_moves: bool = False) -> Callable[[Convert], Convert]:
    """Registers a function of a `Layer` and the operator's inputs, which gives its output or a list of them.

    An input that has a default may be left out by the model. A result is an expression, or an array if it is known.
    """

    def register(convert: Convert) -> Convert:
        _, *inputs = inspect.signature(convert).parameters.values()
        named = [each for each in inputs if each.kind != each.VAR_POSITIONAL]
        least = sum(each.default is each.empty for each in named)
        for name in names:
            CONVERTERS.add(name, Converter(convert, least, len(named) if named == inputs else np.inf, only_moves))
        return convert

    return register


@dataclass
class Layer:
    importer: Importer
    state: State
    options: Options
    outputs: Sequence[Tensor]
    is_pure: bool = True
    """Whether its outputs are constant if its inputs are."""

    @property
    def output(self) -> Tensor:
        require(self.outputs, "it has no output")
        return self.outputs[0]

    @property
    def stated_shape(self) -> tuple[int, ...]:
        """The output's shape in the file. TFLite Micro goes by it where a shape is computed during the run."""
        shape = self.output.shape
        assert dims.is_static(shape)
        require(-1 not in shape, f"the shape of {self.output} must be known")
        return shape

    def sizes_from(self, sizes: Operand, stated: slice = slice(None)) -> Sequence[int]:
        """Sizes of the output that an input gives, or else that part of the stated shape."""
        if sizes.is_constant:
            return sizes.integers
        is_example = len(self.stated_shape) > 1 and self.output.is_resizable
        require(not is_example, f"{sizes} must be a constant")
        return self.stated_shape[stated]

    def is_exact(self, data: Tensor) -> bool:
        """Whether to compute on `data` with TFLite's integer arithmetic."""
        return self.importer.is_exact and data.is_quantized

    @property
    def rounding(self) -> str:
        return "TFLITE" if self.importer.is_exact else "None"

    def quantized(self, real: Expr, like: Tensor | None = None) -> Expr:
        """Real numbers in the form of the output, or of `like`."""
        like = like or self.output
        return call("qnn.quantize", real, *like.quantization, out_dtype=like.dtype) if like.is_quantized else real

    def requantized(
        self, data: Expr, scale: Any, zero_point: int = 0, axis: int = -1, like: Tensor | None = None
    ) -> Expr:
        """Integers in the form of the output, or of `like`. TVM's arithmetic has only float32 for `scale`."""
        like = like or self.output
        is_wide = self.importer.is_exact and (np.float32(scale) != np.float64(scale)).any()
        inputs = const(scale, "float64" if is_wide else "float32"), const(zero_point, "int32"), *like.quantization
        return call("qnn.requantize", data, *inputs, axis=axis, rounding=self.rounding, out_dtype=like.dtype)

    def clipped(self, data: Expr, low: float, high: float, like: Tensor | None = None) -> Expr:
        """`data`, in the form of the output or of `like`, kept between two real numbers."""
        like = like or self.output
        if like.is_quantized:
            steps = round_half_away(np.array([low, high], np.float32) / like.scale) + like.zero_point
            low, high = np.clip(steps, *dtypes.integer_range(like.dtype)).tolist()
        elif (low, high) == BOUNDS[RELU]:
            return call("nn.relu", data)
        return call("clip", data, a_min=low, a_max=high)

    def activated(self, data: Expr) -> Expr:
        """`data` after the activation that is fused into the operator."""
        code = self.options["fused_activation_function"]
        if code in BOUNDS:
            return self.clipped(data, *BOUNDS[code])
        if code != NO_ACTIVATION:
            # The runtimes skip it, although the schema lets a model ask for it.
            raise RelayError(f"the fused activation with the code {code} is not supported")
        return data
