import io
import sys

import pytest

from relay.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `relay` in an empty folder, and gives the status and both streams."""
    monkeypatch.chdir(tmp_path)

    def run(*argv, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            status = main(list(map(str, argv)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_CACHE_DIR", str(tmp_path))
    return tmp_path
