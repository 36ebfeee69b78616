"""A file is written whole or not at all."""

import signal

import pytest

from relay.ir.support.files import replace_file


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replace_file(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_write_leaves_signals_to_the_application(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with replace_file(tmp_path / "out"):
        assert signal.getsignal(signal.SIGTERM) is before
