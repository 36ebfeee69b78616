"""TVM's `tvm.driver.tvmc`, as far as it loads a model and compiles it to Model Library Format."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import relay
from relay.as_tvm.contrib import TempDirectory
from relay.fronts.target_options import Executor, Runtime, Target, WorkspaceMemoryPools
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.passes.pipeline.manager import PassContext
from relay.ir.support.files import PathLike, write_text
from relay.left_out import AOT_EXECUTOR, find_advice
from relay.micro import export_model_library_format
from relay.runtime.formats import Model, ReadOptions
from relay.runtime.formats import load_model as load_file

REGISTERED_CODEGEN: dict[str, dict[str, Any]] = {}
"""By an accelerator's name in a target: its `pass_pipeline(mod, params, mod_name=..., **options)` and `config_key`."""

TUNING = ("tuning_records", "target_host", "desired_layout", "desired_layout_ops", "print_pass_times")
"""The options that are accepted, and change nothing."""
_SUFFIXES = {".onnx": "onnx", ".tflite": "tflite", ".relay": "relay", ".pth": "pytorch", ".zip": "pytorch"}


class TVMCModel:
    def __init__(self, mod: IRModule, params: Mapping[str, Any] | None = None) -> None:
        self.mod, self.params, self._folder = mod, params or {}, TempDirectory()

    def default_package_path(self) -> str:
        return self._folder.relpath("model_package.tar")

    def summary(self, file: Any = None) -> None:
        print(self.mod, file=file)


class Frontend(str):
    """A format of model files."""

    def name(self) -> str:
        return str(self)


class PyTorchFrontend(Frontend):
    pass


def guess_frontend(path: PathLike) -> Frontend:
    name = _SUFFIXES.get(Path(path).suffix.lower())
    require(name, f"cannot tell the format of {path}; give --model-format tflite, onnx or relay")
    return (PyTorchFrontend if name == "pytorch" else Frontend)(name)


def load_model(
    path: PathLike,
    model_format: str | None = None,
    shape_dict: Mapping[str, Sequence[int]] | None = None,
    **kwargs: Any,
) -> TVMCModel:
    kind = model_format or guess_frontend(path)
    if kind != "relay":
        instead = find_advice("relay.frontend", f"from_{kind}") or "the formats are tflite, onnx and relay"
        require(kind in ("tflite", "onnx"), f"cannot read {kind} models: {instead}")
        return TVMCModel(*getattr(relay.frontend, f"from_{kind}")(path, shape_dict, **kwargs))
    module, params = load_file(path, ReadOptions(shape_dict))
    for param in module["main"].params if shape_dict else ():
        problem = f"%{param.name_hint} is not among the input shapes, and TVM would fill it with random numbers"
        require(param.name_hint in {*params, *(shape_dict or ())}, f"{problem}; give its shape, or make it a constant")
    return TVMCModel(module, params)


def read_value(text: str) -> Any:
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else {"true": True, "false": False}.get(text.lower(), text)


def _partition(name: str, mod: IRModule, params: Mapping[str, Any], mod_name: str, options: dict[str, Any]) -> IRModule:
    if name not in REGISTERED_CODEGEN:  # A fork of TVM keeps it under these names.
        try:
            found = getattr(import_module(path := f"tvm.relay.op.contrib.{name}"), f"partition_for_{name}")
        except ModuleNotFoundError as error:
            if error.name not in (path, None):
                raise
            instead = "add it to tvmc.composite_target.REGISTERED_CODEGEN, or name its fork in RELAY_TVM_FORK"
            raise RelayError(f"there is no accelerator {name}; {instead}") from None
        return found(mod, params, mod_name=mod_name, **options)
    if key := REGISTERED_CODEGEN[name].get("config_key"):
        PassContext.current().config[key] = options
    return REGISTERED_CODEGEN[name]["pass_pipeline"](mod, params, mod_name=mod_name, **options)


def compile_model(
    tvmc_model: TVMCModel,
    target: str,
    opt_level: int = 3,
    executor: Executor | None = None,
    runtime: Runtime | None = None,
    tuning_records: object = None,
    package_path: PathLike | None = None,
    *,
    output_format: str = "so",
    dump_code: str | Sequence[str] | None = None,
    disabled_pass: Sequence[str] | None = None,
    pass_context_configs: Sequence[str] | None = None,
    additional_target_options: Mapping[str, Mapping[str, Any]] | None = None,
    mod_name: str = "default",
    workspace_pools: WorkspaceMemoryPools | None = None,
    instruments: Sequence[Any] | None = None,
    **others: object,
) -> SimpleNamespace:
    """`target` may start with accelerators, as in `"npu -lanes=4, c -mcpu=cortex-m4"`."""
    instead = f'use output_format="mlf" with {AOT_EXECUTOR}, or `relay compile --target native` for a library'
    require(output_format == "mlf", f"the output format {output_format} is left out; {instead}")
    dumps = [dump_code] if isinstance(dump_code, str) else dump_code or ()
    for option in (*(key for key in others if others[key] and key not in TUNING), *{*dumps} - {"relay", "c"}):
        raise RelayError(f"tvmc's {option} is left out; `relay --help` has the tools that transform and show a model")
    pairs = [each.partition("=") for each in pass_context_configs or ()]
    require(all(sign for _, sign, _ in pairs), f"each pass configuration must be NAME=VALUE: {pass_context_configs}")
    config = {key.strip(): read_value(value.strip()) for key, _, value in pairs}

    # A comma also parts the items of an option, as in -keys=arm_cpu,cpu.
    parts = re.split(r"\s*,\s+|,(?=(?:c|llvm)(?:\s|$))", str(target).strip())
    *accelerators, host = (each for part in parts for each in (part.split(",") if "=" not in part else [part]))
    more, mod = additional_target_options or {}, tvmc_model.mod
    require(not (accelerators and others.get("desired_layout")), "run ConvertLayout in place of desired_layout")
    with PassContext(opt_level, disabled_pass=disabled_pass, instruments=instruments, config=config):
        for name, *words in map(shlex.split, accelerators):
            options = {key: value or True for key, _, value in (word.lstrip("-").partition("=") for word in words)}
            mod = _partition(name, mod, tvmc_model.params, mod_name, {**options, **more.get(name, {})})
        stated = Target(host).export()
        whole = Target({**stated, **more.get(stated["kind"], {})})
        built = relay.build(mod, whole, None, executor, runtime, workspace_pools, None, tvmc_model.params, mod_name)
    path = export_model_library_format(built, package_path or tvmc_model.default_package_path())
    if "c" in dumps:
        write_text(f"{path}.c", built.get_source())
    if "relay" in dumps:  # MLonMCU takes the parameters of @main for the inputs.
        frozen = infer_module(Model(built.ir_mod, built.weights).freeze_weights())
        write_text(f"{path}.relay", frozen.astext(show_meta_data=False))
    return SimpleNamespace(package_path=path, type="mlf", executor_type="aot", model=tvmc_model)
