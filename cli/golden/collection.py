"""Golden files as pytest's items: one for each case and target."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from relay.cli.golden.cases import run_case
from relay.cli.golden.directives import Case, Golden
from relay.cli.golden.files import describe, find_golden_files, read_golden
from relay.ir.errors import RelayError


class Collector:
    def __init__(self, paths: list[Path], targets: list[str]) -> None:
        self.targets = targets
        self.files: set[Path] = set()
        for path in paths:
            if not path.exists() or not (files := find_golden_files(path)):
                raise pytest.UsageError(f"relay_golden_paths: there are no golden tests in {path}")
            self.files.update(file.resolve() for file in files)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "GoldenFile | None":
        if file_path.resolve() not in self.files:
            return None
        return GoldenFile.from_parent(parent, path=file_path, targets=self.targets)


class GoldenFile(pytest.File):
    def __init__(self, *, targets: list[str], **others: Any) -> None:
        super().__init__(**others)
        self.targets = targets

    def collect(self) -> Iterator["GoldenCase"]:
        try:
            golden = read_golden(self.path)
        except RelayError as error:
            raise self.CollectError(str(error)) from None
        for case in golden.cases:
            for target in self.targets:
                name = f"{case.name or self.path.stem}[{target}]"
                yield GoldenCase.from_parent(self, name=name, golden=golden, case=case, target=target)


class GoldenCase(pytest.Item):
    def __init__(self, *, golden: Golden, case: Case, target: str, **others: Any) -> None:
        super().__init__(**others)
        self.golden, self.case, self.target = golden, case, target

    def runtest(self) -> None:
        if failures := run_case(self.golden, self.case, self.target):
            pytest.fail("\n\n".join(describe(each, self.golden, self.target) for each in failures), pytrace=False)

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        heading = self.case.last("case")
        return self.path, heading.span.line - 1 if heading else 0, f"{self.path.name}: {self.name}"
