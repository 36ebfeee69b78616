"""Writes the program that `print`, `opt` and `convert` give, which may take the place of the one that they read."""

import argparse
from collections.abc import Collection
from pathlib import Path

from relay.cli.outputs import PROGRAM_SUFFIXES, RefusedOutput, is_same_file, require_output
from relay.cli.programs import make_read_options
from relay.grammar.parser import decode
from relay.ir.support.files import read_bytes, write_text
from relay.runtime.formats import READERS, Model
from relay.runtime.writers import embed_weights, save_program


def require_program_output(options: argparse.Namespace, suffixes: Collection[str] = PROGRAM_SUFFIXES) -> None:
    if not is_same_file(options.file, options.output):
        require_output(options.output, suffixes)
    elif options.nth or any(Path(each).suffix.lower() in READERS for each in (options.file, options.output)):
        what = "a log" if options.nth else "a model"
        raise RefusedOutput(
            f"{options.output} is {what}, and would be lost; only a Relay program is rewritten in place"
        )


def write_program(options: argparse.Namespace, model: Model) -> None:
    """In place, a golden test keeps its directives."""
    if not is_same_file(options.file, options.output):
        return save_program(options.output, model)
    from relay.cli.golden.directives import has_directives
    from relay.cli.golden.relocation import move_directives

    path = Path(options.output)
    if not has_directives(old := decode(read_bytes(path), str(path))):
        return save_program(path, model, in_place=True)
    new = embed_weights(model.split_state()).astext()
    write_text(path, move_directives(old, new, path, make_read_options(options)), in_place=True)
