"""Serves an editor over standard input and output, by the Language Server Protocol.

It gives errors as one types, types on hover and inline, definitions, references, an outline, and completion.

example: relay lsp --plugin my_operators.py
"""

import argparse
import logging
import os
import sys
from contextlib import redirect_stdout

from relay.ir.support.extras import needs_extra


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="changes nothing; some editors pass it")


def run(options: argparse.Namespace) -> int:
    with needs_extra("lsp", "relay lsp"):
        from relay.cli.lsp.server import server

    logging.getLogger("pygls").setLevel(logging.CRITICAL)  # The editor is told of errors, and needs no traceback.
    # pygls closes its stream, and what else is printed must stay out of the protocol.
    with open(os.dup(sys.stdout.fileno()), "wb") as protocol, redirect_stdout(sys.stderr):
        server.start_io(stdout=protocol)
    return server.protocol.exit_status
