"""TFLite in.

`reader` turns the file into the plain records of `model`, `graph` walks them, and each operator is converted by a
function in `operators`, which sees it as a `Layer`.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from relay.frontend.tflite_import.graph import Importer
from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.support.extras import needs_extra
from relay.ir.support.memory import pause_collector
from relay.ir.tensor import Tensor


@pause_collector()
def from_tflite(
    model: Any,
    shape_dict: Mapping[str, Sequence[int]] | None = None,
    dtype_dict: Mapping[str, str] | None = None,
    rounding: str = "tflite",
    *,
    signature: str | None = None,
    tvm_inputs: bool = False,
) -> tuple[IRModule, dict[str, Tensor]]:
    """A module, and the values of its weights and first state by name. `model` is bytes, a path or a `tflite.Model`.

    `shape_dict` replaces the shapes of inputs, and `dtype_dict` must agree with the model. With `rounding="tflite"`
    integer results are those of TFLite Micro. `"tvm"` gives TVM's operators and arithmetic, and text that TVM reads.
    `signature` names one of several entry points. With `tvm_inputs`, inputs are named and ordered as in TVM.
    """
    require(rounding in ("tflite", "tvm"), f'rounding must be "tflite" or "tvm", not {rounding!r}')
    with needs_extra("tflite", "reading a TFLite model"):
        from relay.frontend.tflite_import.reader import read_model
    file = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
    importer = Importer(read_model(model, file), file, follows_tvm=rounding == "tvm", tvm_inputs=tvm_inputs)
    return importer.module(signature, shape_dict or {}, dtype_dict or {})
