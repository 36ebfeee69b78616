"""ONNX models in.

`model` makes the function, `graphs` walks the nodes, and `operators` has a converter for each, which builds with the
`values` that stand for tensors. Those carry what is known of a shape as `sizes`, so shape arithmetic folds.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING

from relay.ir.module import IRModule
from relay.ir.support.extras import needs_extra

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.onnx import ONNXProgram

    from relay.ir.tensor import Tensor


def from_onnx(
    model: ModelProto | ONNXProgram | str | PathLike[str],
    shape: Mapping[str, Sequence[int | None] | int] | None = None,
    dtype: str | Mapping[str, str] = "float32",
    opset: int | None = None,
    freeze_params: bool = True,
    *,
    check_dtypes: bool = True,
    inputs: Collection[str] = (),
    boundaries: Collection[str] = (),
) -> tuple[IRModule, dict[str, Tensor]]:
    """The module for an ONNX model, and the values of its weights. A model with external data is given by its path.

    `shape` fixes the shapes of inputs and the sizes of dimensions, by name. `dtype` is for inputs that state none, or
    as a mapping, replaces the stated ones. `opset` replaces the model's version of the standard domain. With
    `freeze_params` the weights are constants. Without, they are the last parameters. Without `check_dtypes`, a node may
    have dtypes that ONNX forbids, as some toolchains give to a `Conv`, and then means what Relay's operator does.

    An input that has a default is a parameter, and the default is in the second result. If the model lists its weights
    as inputs they count as weights, but for those named in `inputs`.

    `boundaries` names tensors or nodes whose sizes are measured afresh, so that a part of the program that starts there
    needs nothing that comes earlier.
    """
    with needs_extra("onnx", "reading ONNX"):
        from relay.frontend.onnx_import.model import ImportOptions, convert_model

    options = ImportOptions(shape or {}, dtype, opset, freeze_params, check_dtypes, inputs, boundaries)
    return convert_model(model, options)
