"""Saving a program in any format. The suffix of a file decides which."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from relay.ir.binding import substituted
from relay.ir.errors import RelayError
from relay.ir.files import PathLike, replacing
from relay.ir.module import IRModule
from relay.ir.text.printer import text_pieces
from relay.runtime.formats import READERS, Model


def _with_weights(model: Model) -> IRModule:
    if not model.params:
        return model.module
    from relay.frontend.weights import weights_of

    module, weights = model.module.copy(), weights_of(model.module, model.params)
    main = module["main"]
    module["main"] = main.with_children([*(param for param in main.params if param not in weights), main.body])
    for name in list(module):
        module[name] = substituted(module[name], weights)
    return module


def _write_pieces(pieces_of: Callable[[IRModule], Iterable[str]], path: PathLike, model: Model) -> None:
    pieces = pieces_of(_with_weights(model))
    with replacing(path) as file:
        file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)


def _write_json(path: PathLike, model: Model) -> None:
    from relay.ir.text.saving import json_pieces

    _write_pieces(json_pieces, path, model)


def _write_onnx(path: PathLike, model: Model) -> None:
    from relay.frontend import to_onnx

    to_onnx(model.module, model.params, path)


WRITERS: dict[str, Callable[[PathLike, Model], None]] = {
    ".relay": partial(_write_pieces, text_pieces),
    ".json": _write_json,
    ".onnx": _write_onnx,
}


def save_program(path: PathLike, model: Model) -> None:
    """Writes the model with its weights, whole or not at all. `-`, and a suffix of no format, get Relay text."""
    suffix = Path(path).suffix.lower()
    if suffix in READERS and suffix not in WRITERS:
        raise RelayError(f"cannot write {path}: {suffix} files are only read; use {', '.join(WRITERS)}")
    WRITERS.get(suffix, WRITERS[".relay"])(path, model)
