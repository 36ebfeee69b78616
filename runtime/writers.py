"""Saving a program in any format. The suffix of a file decides which."""

from pathlib import Path

from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.rewrites.binding import substitute_nodes
from relay.ir.support.files import PathLike, replace_file
from relay.ir.text.json_writer import stream_json
from relay.ir.text.printer import stream_text
from relay.runtime.formats import READERS, Model


def embed_weights(model: Model) -> IRModule:
    if not model.params:
        return model.module
    from relay.frontend.weights import match_weights

    module, weights = model.module.copy(), match_weights(model.module, model.params)
    main = module["main"]
    module["main"] = main.with_children([*(param for param in main.params if param not in weights), main.body])
    for name in list(module):
        module[name] = substitute_nodes(module[name], weights)
    return module


def save_program(path: PathLike, model: Model, *, in_place: bool = False, qdq: bool = False) -> None:
    """Writes the model with its weights, whole or not at all. `-`, and a suffix of no format, get Relay text."""
    suffix, model = Path(path).suffix.lower(), model.split_state()
    if suffix == ".onnx":
        from relay.frontend import to_onnx

        to_onnx(model.module, model.params, path, qdq=qdq)
        return
    if suffix in READERS:
        raise RelayError(f"cannot write {path}: {suffix} files are only read; use .relay, .json or .onnx")
    pieces = (stream_json if suffix == ".json" else stream_text)(embed_weights(model))
    with replace_file(path, in_place=in_place) as file:
        file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
