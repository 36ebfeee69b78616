"""The pytest plugin. Every pytest run loads it, so it imports and collects nothing until its option is set."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("relay_golden_paths", "folders whose .relay files are golden tests", type="paths")
    parser.addini(
        "relay_golden_targets", "where they run: cpu (default), or any other targets", type="args", default=["cpu"]
    )


def pytest_configure(config: pytest.Config) -> None:
    if paths := config.getini("relay_golden_paths"):
        from relay.cli.golden.collection import Collector

        config.pluginmanager.register(Collector(paths, config.getini("relay_golden_targets") or ["cpu"]))
