"""TVM's `tvm.micro`: stand-alone C behind the AOT executor's interface, in an archive of Model Library Format."""

from __future__ import annotations

import io
import json
import re
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from relay import __version__
from relay.c.external import CRT, CRT_HEADERS, list_external_sources
from relay.c.processors import CORES
from relay.c.program import Interface, Port
from relay.c.tracing import lower_main
from relay.c.tvm_interface import TvmPrinter
from relay.fronts.executable import Executable
from relay.fronts.target_options import Executor, Runtime, Target, WorkspaceMemoryPools
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.passes.pipeline.manager import PassContext
from relay.ir.support.files import PathLike, replace_file
from relay.left_out import AOT_EXECUTOR
from relay.runtime.formats import Model
from relay.runtime.inputs import check_weights
from relay.runtime.tensor_files import save_param_dict

__all__ = ["export_model_library_format"]

_CORES = {
    r"cortex-m(52|55|85)(?!\S*\+no(mve(?!\.fp)|dsp))": "cortex-m55",
    r"cortex-m(4|7|33|35p|52|55|85)(?!\S*\+nodsp)": "cortex-m4",
    r"cortex-m": "cortex-m0",
    r"rv32|sifive-e|riscv32": "rv32",
}
"""The schedule for the first pattern that `-mcpu` or `-march` has. Any other processor gets portable C."""
_AOT_OPTIONS = ("interface-api", "unpacked-api", "link-params", "workspace-byte-alignment", "constant-byte-alignment")


class AotModule(Executable):
    """What `relay.build` gives for the target `c` and the AOT executor."""

    def __init__(
        self,
        mod: IRModule,
        target: Target,
        params: Mapping[str, Any],
        name: str,
        executor: Executor,
        runtime: Runtime | None,
        pools: WorkspaceMemoryPools | None,
        constant_pools: object,
    ) -> None:
        super().__init__(mod, target, params, name)
        config = PassContext.current().config
        workspaces = pools.pools if pools and config.get("tir.usmp.enable", True) else []
        refusals = {
            f"the packed calling convention is left out; use {AOT_EXECUTOR}": (
                executor.get("interface-api") != "c" or not executor.get("unpacked-api")
            ),
            "system-lib is left out; call the model through its header": runtime and runtime.get("system-lib"),
            "constant_memory_pools is left out; constants are in the section .rodata.tvm": constant_pools,
            "workspace_memory_pools takes one pool, as there is one arena": len(workspaces) > 1,
            "tir.usmp.use_workspace_io is left out; pass the buffers to the run function": (
                config.get("tir.usmp.use_workspace_io")
            ),
            f"mod_name must be a part of a C identifier, not {name!r}": not re.fullmatch(r"\w+", name, re.ASCII),
            **{f"the AOT executor has no option {key}": key not in _AOT_OPTIONS for key in executor},
        }
        for problem, is_asked in refusals.items():
            require(not is_asked, problem)

        self.executor, self.runtime, self._description = executor, runtime, str(target)
        described = f"{target.mcpu} {target.attrs.get('march', '')}".lower()
        core = next((core for pattern, core in _CORES.items() if re.search(pattern, described)), "c")
        given = as_printed(self.weights, recover_unprinted_names(mod["main"], mod.functions.values()))
        module, weights = Model(mod, given).split_state()
        module = infer_module(module)
        interface = Interface(f"tvmgen_{name.lower()}", _read_alignment(executor, "workspace"), ports_in_arena=False)
        program = lower_main(module, check_weights(weights, module), CORES[core], interface)
        if len(module["main"].attrs.get("output_tensor_names") or ()) != (count := len(program.outputs)):
            names = ["output"] if count == 1 else [f"output{number}" for number in range(count)]
            program = program._replace(outputs=[port._replace(name=n) for port, n in zip(program.outputs, names)])
        for pool in workspaces:
            most = pool.pool_info_properties.size_hint_bytes if pool.pool_info_properties else -1
            problem = f"the pool {pool.pool_name} has {most:,} bytes, and the model needs {program.arena_size:,}"
            require(not 0 <= most < program.arena_size, problem)

        pool_name = workspaces[0].pool_name if workspaces else None
        self._printer = printer = TvmPrinter(program, name, pool_name, _read_alignment(executor, "constant"))
        self._header = printer.print_header()
        self._sources = [printer.print_entry(), printer.print_source(), *list_external_sources(program)]
        self.executor_codegen_metadata = SimpleNamespace(
            inputs=printer.structs["inputs"],
            outputs=printer.structs["outputs"],
            input_tensor_types=[port.type for port in program.inputs],
            output_tensor_types=[port.type for port in program.outputs],
        )

    def get_source(self, fmt: str = "c") -> str:
        """The kernels, and the function that calls them."""
        return self._sources[1]

    def list_files(self) -> dict[str, str | bytes]:
        name = self.libmod_name
        return {
            f"codegen/host/include/{self._printer.name}.h": self._header,
            **{f"codegen/host/src/{name}_lib{number}.c": source for number, source in enumerate(self._sources)},
            f"parameters/{name}.params": bytes(save_param_dict({})),
            f"src/{name}.relay": self.ir_mod.astext(show_meta_data=False),
        }

    def describe(self) -> dict[str, Any]:
        def describe_ports(ports: Sequence[Port]) -> dict[str, Any]:
            return {port.name: {"dtype": port.type.dtype, "size": port.type.nbytes} for port in ports}

        program = self._printer.program
        main = {
            "device": 1,
            "workspace_size_bytes": program.arena_size,
            "constants_size_bytes": sum(buffer.nbytes for buffer in self._printer.constants),
            "io_size_bytes": sum(port.type.nbytes for port in (*program.inputs, *program.outputs)),
            **({"state_size_bytes": sum(port.type.nbytes for port in program.state)} if program.state else {}),
            "inputs": describe_ports(program.inputs),
            "outputs": describe_ports(program.outputs),
        }
        # A layer's scratch is a part of the one arena.
        own = [{"device": 1, "workspace_size_bytes": 0}]
        layers = [{"function_name": name, "workspace": own} for name in self._printer.functions.values()]
        crt = {"short_name": "tvm_standalone_crt", "url": "./runtime", "url_type": "mlf_path"}
        return {
            "model_name": self.libmod_name,
            "export_datetime": time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime()),
            "style": "full-model",
            "executors": ["aot"],
            "target": [self._description],
            "external_dependencies": [{**crt, "version_spec": f"relay-ir {__version__}"}],
            "memory": {"functions": {"main": [main], "operator_functions": layers}},
        }


def _read_alignment(executor: Executor, kind: str) -> int:
    value = executor.get(key := f"{kind}-byte-alignment", 16)
    require(
        isinstance(value, int) and value > 0 and value.bit_count() == 1, f"{key} must be a power of 2, not {value!r}"
    )
    return int(value)


def export_model_library_format(mods: Executable | Sequence[Executable], file_name: PathLike) -> Path:
    """Writes a tar file with the header, the sources and the memory figures of each model that `relay.build` gave."""
    models: dict[str, AotModule] = {}
    for model in mods if isinstance(mods, Sequence) else [mods]:
        advice = f'build for the target "c" with {AOT_EXECUTOR}'
        require(isinstance(model, AotModule), f"the graph executor's JSON and LLVM's objects are left out; {advice}")
        assert isinstance(model, AotModule)
        require(model.libmod_name.lower() not in map(str.lower, models), f"two models are called {model.libmod_name}")
        models[model.libmod_name] = model
    metadata = {"version": 7, "modules": {name: model.describe() for name, model in models.items()}}
    files: dict[str, str | bytes] = {
        "metadata.json": json.dumps(metadata, indent=2),
        **{path: data for model in models.values() for path, data in model.list_files().items()},
        **{f"runtime/include/{path}": (CRT / "crt.h").read_bytes() for path in CRT_HEADERS},
        **{
            f"runtime/src/runtime/crt/{path}": (CRT / Path(path).name).read_bytes()
            for path in ("common/crt_backend_api.c", "memory/stack_allocator.c")
        },
    }
    with replace_file(file_name) as file, tarfile.open(fileobj=file, mode="w|") as archive:
        for path, contents in files.items():
            data = contents.encode(errors="backslashreplace") if isinstance(contents, str) else contents
            entry = tarfile.TarInfo(f"./{path}")
            entry.size, entry.mtime = len(data), int(time.time())
            archive.addfile(entry, io.BytesIO(data))
    return Path(file_name)
