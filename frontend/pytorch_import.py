"""PyTorch models in, through PyTorch's own export to ONNX."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from relay.frontend.onnx_import import from_onnx
from relay.ir.dims import AnyDim
from relay.ir.errors import RelayError, require
from relay.ir.module import IRModule
from relay.ir.support.extras import needs_extra
from relay.ir.tensor import Tensor

_EXAMPLE_SIZE = 32
"""In place of a size that is not known. The export would take 0 or 1 as fixed, and windows need room."""


def from_pytorch(
    script_module: Any,
    input_infos: Sequence[tuple[str, Any]] = (),
    custom_convert_map: object = None,
    default_dtype: str = "float32",
    use_parser_friendly_name: bool = False,
    keep_quantized_weight: bool = False,
    export_renamed_c_graph_path: object = None,
    preserve_pytorch_scopes: bool = False,
) -> tuple[IRModule, dict[str, Tensor]]:
    """The module for a traced, scripted or plain `nn.Module` or an `ExportedProgram`, and the values of its weights.

    `input_infos` has `(name, shape)` or `(name, (shape, dtype))` for each input. A size of None or `relay.Any()` stays
    unknown. With no dtype, an input has that of the trace, or else `default_dtype`. An exported program needs no infos.

    The three flags change nothing: every name can be parsed, weights keep their dtype, and layers have ONNX's names.
    """
    with needs_extra("pytorch", "reading a PyTorch model"):
        import onnx
        import onnxscript  # noqa: F401
        import torch

    require(not custom_convert_map, "custom_convert_map is not supported; use torch.onnx.export and from_onnx")
    require(not export_renamed_c_graph_path, "export_renamed_c_graph_path is not supported")
    is_script = isinstance(script_module, torch.jit.ScriptModule | torch.jit.ScriptFunction)
    is_program = isinstance(script_module, torch.export.ExportedProgram)
    problem = f"the model must be a PyTorch module or an exported program, not a {type(script_module).__name__}"
    require(is_script or is_program or isinstance(script_module, torch.nn.Module), problem)
    traced = [each.type() for each in script_module.graph.inputs()] if is_script else []
    stated = iter([each.dtype() for each in traced if isinstance(each, torch.TensorType)])
    inputs = dict(_read_info(info, next(stated, None) or default_dtype) for info in input_infos)
    examples = tuple(
        torch.zeros([_EXAMPLE_SIZE if size is None else size for size in shape], dtype=dtype)
        for shape, dtype in inputs.values()
    )
    unknown = {name: [at for at, size in enumerate(shape) if size is None] for name, (shape, _) in inputs.items()}
    options: dict[str, Any] = {"input_names": [*inputs] or None, "dynamo": not is_script, "verbose": False}
    if is_script:
        options |= {"f": io.BytesIO(), "dynamic_axes": {name: dict.fromkeys(at, "") for name, at in unknown.items()}}
    elif any(unknown.values()) and not is_program:
        options["dynamic_shapes"] = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in unknown.values()]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=DeprecationWarning)
            program = torch.onnx.export(script_module, () if is_program else examples, **options)
    except Exception as error:  # It runs the user's code.
        raise RelayError(f"torch.onnx.export failed: {error}") from error
    model = onnx.load_from_string(options["f"].getvalue()) if is_script else program.model_proto  # type: ignore[union-attr]
    shapes = {each.name: inputs[each.name][0] for each in model.graph.input if each.name in inputs}
    return from_onnx(model, shapes, freeze_params=False)


def _read_info(info: Any, default_dtype: object) -> tuple[str, tuple[list[int | None], Any]]:
    import torch

    match info:
        case (str(name), (Sequence() as shape, str(dtype))):
            pass
        case (str(name), Sequence() as shape):
            dtype = str(default_dtype).removeprefix("torch.")
        case _:
            raise RelayError(f"each of input_infos must be (name, shape) or (name, (shape, dtype)), not {info!r}")
    is_shape = all(
        size is None or isinstance(size, AnyDim) or (isinstance(size, Integral) and int(size) >= 0) for size in shape
    )
    require(is_shape, f"the input {name!r} must be one tensor, and {shape!r} is not a shape")
    require(isinstance(getattr(torch, dtype, None), torch.dtype), f"PyTorch has no dtype {dtype!r}")
    return name, ([int(size) if isinstance(size, Integral) else None for size in shape], getattr(torch, dtype))
