"""What a TFLite file says, as plain records."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from relay.ir.build import const
from relay.ir.dims import Shape
from relay.ir.errors import require
from relay.ir.nodes import Constant
from relay.ir.tensor import Array


@dataclass(eq=False)
class TensorRecord:
    name: str
    dtype: str
    """A Relay dtype, or else the schema's name in lower case, such as "string". Narrow integers are held in bytes."""
    shape: Shape
    scales: Array
    zero_points: Array
    axis: int = 0
    """The axis along which there are several scales."""
    is_variable: bool = False
    signature: Shape = ()
    """`shape`, but unknown along the axes where that is only an example."""
    narrow_dtype: str = ""
    """What the file calls it if that is narrower than `dtype`, such as "int4"."""
    block_size: int = 0
    """If it is not 0, each run of so many elements has a scale of its own."""
    data: Array | None = None
    index: int = 0
    """Its number in the subgraph."""

    @property
    def is_quantized(self) -> bool:
        return self.dtype in ("int8", "uint8", "int16") and bool(self.scales.any())

    @property
    def scale(self) -> np.float32:
        require(len(self.scales) == 1 and self.scales[0], f"{self} must have one scale, which is not 0")
        return np.float32(self.scales[0])

    @property
    def zero_point(self) -> int:
        return int(self.zero_points[0]) if len(self.zero_points) else 0

    @property
    def quantization(self) -> tuple[Constant, Constant]:
        """The scale and the zero point, as `qnn` operators take them."""
        return const(float(self.scale), "float32"), const(self.zero_point, "int32")

    @property
    def channel_quantization(self) -> tuple[Constant, Constant]:
        """The same, but each is a vector if it has to be."""
        require(not self.block_size, f"{self} cannot be quantized in blocks here")
        if len(self.scales) < 2:
            return self.quantization
        varies = (self.zero_points != self.zero_point).any()
        return Constant(self.scales), const(self.zero_points if varies else self.zero_point, "int32")

    def is_quantized_like(self, other: "TensorRecord") -> bool:
        return np.array_equal(self.scales, other.scales) and self.zero_point == other.zero_point

    def __str__(self) -> str:
        return f"the tensor {self.name!r}" if self.name else "a tensor with no name"


class OperatorOptions(dict[str, Any]):
    """An operator's options, by the schema's names. As in the runtimes, those of a table that is left out are 0."""

    def __missing__(self, name: str) -> int:
        return 0


class Operator(NamedTuple):
    name: str
    """The schema's name, such as CONV_2D, or a custom operator's own."""
    is_custom: bool
    inputs: list[TensorRecord | None]
    outputs: list[TensorRecord]
    options: OperatorOptions


class SubgraphRecord(NamedTuple):
    inputs: list[TensorRecord]
    outputs: list[TensorRecord]
    operators: list[Operator]


class ModelRecord(NamedTuple):
    subgraphs: list[SubgraphRecord]
    signatures: dict[str, int]
    """The index of each entry point's subgraph, the default's first."""
    nbytes: int
