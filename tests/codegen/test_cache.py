"""The folder in which compiled code is kept."""

import os
import shutil
import time

import pytest
from support import run_python

from relay.codegen.cache import build_cached
from relay.ir.errors import RelayError


def fill(key, age=0):
    entry = build_cached("test", [key], lambda folder: (folder / "code").write_bytes(bytes(300_000)))
    os.utime(entry, (time.time() - age,) * 2)
    return entry


def test_a_killed_build_leaves_no_entry(empty_cache):
    dying = "lambda folder: ((folder / 'code').write_text('half'), os._exit(9))"
    script = f"import os; from relay.codegen.cache import build_cached; build_cached('test', ['key'], {dying})"
    assert run_python("-c", script).returncode == 9
    entry = build_cached("test", ["key"], lambda folder: (folder / "code").write_text("whole"))
    assert (entry / "code").read_text() == "whole"


def test_two_builds_of_one_entry_may_overlap(empty_cache):
    def overtaken(folder):
        (folder / "code").write_text("second")
        build_cached("test", ["key"], lambda other: (other / "code").write_text("first"))

    entry = build_cached("test", ["key"], overtaken)
    assert (build_cached("test", ["key"], pytest.fail) / "code").read_text() == "second"
    assert list(entry.parent.iterdir()) == [entry]


def test_a_file_in_an_entrys_place_is_replaced(empty_cache):
    entry = fill("key")
    shutil.rmtree(entry)
    entry.touch()
    assert fill("key") == entry and (entry / "code").exists()


def test_the_least_recently_used_entries_go(empty_cache, monkeypatch):
    entries = {key: fill(key, age=9000 - 100 * number) for number, key in enumerate("abcde")}
    abandoned, slow, foreign = (empty_cache / "test" / name for name in ("partial-old", "partial-slow", "notes"))
    for folder, age in ((abandoned, 10_000), (slow, 600), (foreign, 10_000)):
        folder.mkdir()
        os.utime(folder, (time.time() - age,) * 2)
    build_cached("test", ["a"], pytest.fail)
    monkeypatch.setenv("RELAY_CACHE_MB", "1")
    assert {fill("f"), entries["a"], entries["e"], slow, foreign} == set(foreign.parent.iterdir())


def test_entries_in_use_stay_whatever_the_bound(empty_cache, monkeypatch):
    idle, busy = fill("idle", age=600), fill("busy")
    monkeypatch.setenv("RELAY_CACHE_MB", "0")
    assert {fill("new"), busy} == set(idle.parent.iterdir())
    monkeypatch.setenv("RELAY_CACHE_MB", "1G")
    with pytest.raises(RelayError, match="RELAY_CACHE_MB must be a whole number of megabytes, not '1G'"):
        fill("another")


@pytest.mark.parametrize("mask", [0o022, 0o002, 0o077])
def test_entries_follow_the_umask(empty_cache, mask):
    previous = os.umask(mask)
    try:
        entry = fill("key")
    finally:
        os.umask(previous)
    assert entry.stat().st_mode & 0o777 == 0o777 & ~mask
    assert {file.stat().st_mode & 0o777 for file in entry.iterdir()} == {0o666 & ~mask}


def test_a_cache_that_cannot_be_written_is_named(empty_cache):
    (empty_cache / "test").touch()
    with pytest.raises(RelayError, match="RELAY_CACHE_DIR"):
        build_cached("test", ["key"], print)
