"""Fourier transforms, and the parts of their complex results."""

from functools import partial

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators.arithmetic import root_of_squares
from relay.ir.build import call, const, project, tuple_of
from relay.ir.composites.shapes import cut, fields_of
from relay.ir.errors import require
from relay.ir.nodes import Expr


@converter("RFFT2D")
def rfft2d(layer: Layer, data: LayerTensor, lengths: LayerTensor) -> Expr:
    """The two last axes are first cut, or filled with zeros, to `lengths`."""
    rank, wanted = data.rank, lengths.integers
    require(rank >= 2 and len(wanted) == 2 and min(wanted) > 0, f"rank {rank} has no transform of the size {wanted}")
    widths = [(0, 0)] * (rank - 2) + [(0, new - old) for old, new in zip(data.sizes()[-2:], wanted)]
    real = data.expr
    if any(after for _, after in widths):
        real = call("nn.pad", real, const(0, data.dtype), pad_width=widths)
    spectrum = call("dft", real, call("zeros_like", real))
    parts = [cut(part, rank - 1, 0, wanted[1] // 2 + 1) for part in fields_of(spectrum)]
    if wanted[0] > 1:
        swap = [*range(rank - 2), rank - 1, rank - 2]
        spectrum = call("dft", *(call("transpose", part, axes=swap) for part in parts))
        parts = [call("transpose", part, axes=swap) for part in fields_of(spectrum)]
    return tuple_of(parts)


def _part(index: int, layer: Layer, data: LayerTensor) -> Expr:
    require(data.dtype == "complex64", f"{data} must hold complex64, not {data.dtype}")
    return project(data.expr, index)


converter("REAL")(partial(_part, 0))
converter("IMAG")(partial(_part, 1))


@converter("COMPLEX_ABS")
def magnitude(layer: Layer, data: LayerTensor) -> Expr:
    real, imaginary = _part(0, layer, data), _part(1, layer, data)
    return root_of_squares(real * real + imaginary * imaginary)
