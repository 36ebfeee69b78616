"""Builds firmware around an archive of Model Library Format, as a user of TVM would, and runs it."""

import json
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from support import ROOT

import relay
from relay.c.boards import _QEMU, BOARDS

AOT = {"interface-api": "c", "unpacked-api": True}
STRICT = ["-O2", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wmissing-prototypes", "-Werror"]
HARNESS = ROOT / "c" / "harness"


def require_tools(target):
    board = BOARDS.get(target)
    for tool in (f"{board.prefix}gcc", board.emulator.split()[0]) if board else ("cc",):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def build(mod, target="c", options=None, **more):
    executor, runtime = relay.backend.Executor("aot", AOT | (options or {})), relay.backend.Runtime("crt")
    mod = relay.parse(mod) if isinstance(mod, str) else mod
    return relay.build(mod, target, executor=executor, **{"runtime": runtime} | more)


def unpack(folder, *built):
    """Gives the metadata."""
    if built:
        relay.micro.export_model_library_format(list(built), folder / "model.tar")
    with tarfile.open(folder / "model.tar") as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "metadata.json").read_text())


def run_firmware(folder, body, opening="", target="c", more=(), **inputs):
    """Runs the statements `body`. Each input is an array of its name, and what `SAVE(x)` saves is given as bytes."""
    require_tools(target)
    headers = [f'#include "{path.name}"' for path in folder.glob("codegen/host/include/*.h")]
    for name, array in inputs.items():
        (folder / name).write_bytes(array.tobytes())
    arrays = [f"static uint8_t {name}[{array.nbytes}] __attribute__((aligned(16)));" for name, array in inputs.items()]
    reads = "".join(f'harness_read("{name}", {name}, sizeof {name});' for name in inputs)
    (folder / "main.c").write_text(
        "\n".join(["#include <string.h>", '#include "harness.h"', *headers, *arrays, opening])
        + '\n#define SAVE(x) harness_write(#x ".saved", &x, sizeof x)\n'
        + f"void harness_setup(void) {{ {reads} }}\nvoid harness_run(void) {{ {body} }}\n"
        + "void harness_finish(void) {}\n"
    )
    files = ["main.c", *more, *folder.glob("codegen/host/src/*.c"), "-Icodegen/host/include", f"-I{HARNESS}"]
    if board := BOARDS.get(target):
        places = [f"-Wl,--defsym={name}_AT={at}" for name, at in zip(("BOOT", "FLASH", "RAM"), board.memory)]
        compiler = [f"{board.prefix}gcc", *board.flags.split(), "-O2", "-nostartfiles", *places, HARNESS / "board.c"]
        compiler += ["-T", HARNESS / "link.ld", "-Wl,--gc-sections"]
        runner = [*f"{board.emulator} {_QEMU} -kernel".split(), "firmware"]
    else:
        compiler = ["cc", *STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover", HARNESS / "host.c"]
        runner = ["./firmware"]
    for command in [*compiler, *files, "-lm", "-o", "firmware"], runner:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120
        )
        assert done.returncode == 0, done.stdout + done.stderr
    return {path.stem: np.fromfile(path, np.uint8) for path in folder.glob("*.saved")}
