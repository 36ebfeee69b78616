"""Keeps a command's output from destroying a file that the user still needs."""

import argparse
import os
from pathlib import Path

from relay.runtime.formats import READERS


def require_tensors_output(output: str, options: argparse.Namespace) -> None:
    if Path(output).suffix.lower() in (".relay", ".rly", ".json", *READERS):
        options.usage_error(f"{output} would be a program; save tensors as .npz, .npy, .safetensors or .params")
    _require_unread(output, options, options.file)


def require_program_output(options: argparse.Namespace, *, in_place: bool = False) -> None:
    """With `in_place` the output may replace the program, unless that is a log or an imported model."""
    output = options.output
    if output == "-":
        return
    from relay.runtime.tensor_files import TENSOR_SUFFIXES

    if Path(output).suffix.lower() in TENSOR_SUFFIXES:
        options.usage_error(f"{output} would be a file of tensors; save a program as .relay, .json or .onnx")
    may_replace = in_place and not options.nth and Path(options.file).suffix.lower() not in READERS
    _require_unread(output, options, *([] if may_replace else [options.file]))


def _require_unread(output: str, options: argparse.Namespace, *programs: str) -> None:
    single_inputs = (value for _, value in getattr(options, "input", ()))
    for path in *programs, *options.plugin, *getattr(options, "inputs", ()), *single_inputs:
        if os.path.isfile(path) and os.path.isfile(output) and os.path.samefile(path, output):
            options.usage_error(f"{output} is read by this command, and would be lost; write to another file")
