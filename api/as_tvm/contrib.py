"""The helpers of `tvm.contrib` that scripts use for their files."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from relay.ir.errors import require
from relay.ir.support.files import PathLike


class TempDirectory:
    """A new folder, which goes when this object does."""

    def __init__(self, custom_path: PathLike | None = None, keep_for_debug: bool | None = None) -> None:
        if custom_path:
            os.mkdir(custom_path)
        self.temp_dir = os.path.abspath(custom_path or tempfile.mkdtemp())
        self.path = Path(self.temp_dir)
        self.remove = weakref.finalize(self, shutil.rmtree, self.temp_dir, ignore_errors=True)
        if keep_for_debug:
            self.remove.detach()

    def __truediv__(self, name: PathLike) -> Path:
        return self.path / name

    def relpath(self, name: PathLike) -> str:
        return str(self.path / name)

    def listdir(self) -> list[str]:
        return os.listdir(self.path)


def download(url: str, path: PathLike, overwrite: bool = False, size_compare: bool = False, retries: int = 3) -> None:
    """Only checks that the file is there already."""
    advice = " and leave out overwrite" * overwrite
    require(Path(path).is_file() and not overwrite, f"nothing here uses the network; save {url} as {path}{advice}")


def download_testdata(
    url: str, relpath: str, module: str | Sequence[str] | None = None, overwrite: bool = False
) -> str:
    root = os.environ.get("TEST_DATA_ROOT_PATH") or Path.home() / ".tvm_test_data"
    download(url, path := Path(root, *([module] if isinstance(module, str) else module or ()), relpath), overwrite)
    return str(path)
