"""A pytest plugin for the target `aarch64`: each program is cross-compiled as a library, and runs under qemu-user."""

import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from relay.c.native.compiler import probe_compiler
from relay.c.native.library import build_library
from relay.c.tools import find_compiler
from relay.c.tracing import lower_program
from relay.codegen.plan import unflatten
from relay.interp.backend import Backend, HostBackend
from relay.interp.code import Code
from relay.interp.machine import Machine
from relay.interp.values import Closure, flatten
from relay.ir import dtypes
from relay.runtime.targets import TARGETS, TargetEntry

DRIVER = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    const size_t size = (size_t)atol(words[2]);
    void *arena = malloc(size);
    int (*run)(void *) = (int (*)(void *))dlsym(dlopen(words[1], RTLD_NOW), "model_run");
    const int status = fread(arena, 1, size, stdin) == size ? run(arena) : 9;
    return fwrite(arena, 1, size, stdout) == size ? status : 9;
}
"""


@cache
def build_driver():
    folder = TemporaryDirectory()
    Path(folder.name, "driver.c").write_text(DRIVER)
    find_compiler().run("driver.c", "-o", "driver", "-ldl", folder=Path(folder.name))
    return folder


class EmulatedLibrary(HostBackend):
    def call_whole(self, module, function, args, omitted):
        compiler, folder = probe_compiler(find_compiler()), Path(build_driver().name)
        weights = [self.is_weight(arg) for arg in args]
        inputs = [arg if is_weight else p.checked_type for p, arg, is_weight in zip(function.params, args, weights)]
        program = lower_program(module, function, inputs, compiler.processor)
        with (folder / "model.so").open("wb") as file:
            build_library(program, "model", compiler, file)

        def view(port, arena):
            dtype, offset = dtypes.to_numpy(port.type.dtype), program.arena.offsets[port.buffer]
            return np.ndarray(port.type.shape, dtype, arena, offset)

        arena = np.full(program.arena_size, 0xA5, np.uint8)
        for port, value in zip(program.inputs, flatten(tuple(arg for arg, w in zip(args, weights) if not w))):
            view(port, arena)[...] = value
        command = [
            "qemu-aarch64",
            "-L",
            "/usr/aarch64-linux-gnu",
            folder / "driver",
            folder / "model.so",
            str(len(arena)),
        ]
        finished = subprocess.run(command, input=arena.tobytes(), capture_output=True)
        if finished.returncode in (1, 2):
            Machine(module, Backend()).call(Closure(Code(function)), args)  # It raises the located error.
        assert finished.returncode == 0, finished.stderr
        return unflatten(program.result_type, (view(port, finished.stdout) for port in program.outputs))


TARGETS["aarch64"] = TargetEntry(lambda *_: EmulatedLibrary(), ("cpu",))
