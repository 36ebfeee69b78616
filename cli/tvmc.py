"""`python -m tvm.driver.tvmc` under relay.as_tvm, which compiles a model to Model Library Format.

It also takes --target-NAME-OPTION, --executor-aot-OPTION and --runtime-crt-OPTION.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import Any

from relay.as_tvm.tvmc import compile_model, load_model, read_value
from relay.cli.outputs import WriteGuard
from relay.cli.streams import escape_streams
from relay.cli.terminal import report
from relay.fronts.target_options import Executor, PoolInfoProperties, Runtime, WorkspaceMemoryPools, WorkspacePoolInfo
from relay.ir.errors import RelayError, require
from relay.ir.support.files import use_guard
from relay.left_out import find_advice

_FLAGS: dict[str, dict[str, Any]] = {
    "--target": {"required": True},
    "--executor": {"default": "graph"},
    "--runtime": {"default": "cpp"},
    "-o --output": {"default": "module.tar"},
    "-f --output-format": {"default": "so"},
    "-O --opt-level": {"default": 3, "type": int, "choices": range(4)},
    "--module-name": {"default": "default"},
    "--pass-config": {"action": "append"},
    "--workspace-pools-size-hint-bytes": {"action": "append", "default": []},
    "--desired-layout": {"nargs": "+"},
    "--desired-layout-ops": {"nargs": "+"},
    "-v --verbose": {"action": "count"},
    **{flag: {"default": ""} for flag in ("--input-shapes", "--model-format", "--dump-code", "--disabled-pass")},
    **{flag: {"default": ""} for flag in ("--workspace-pools", "--tuning-records")},
}
_FAMILY = re.compile(r"--(target|executor|runtime|workspace-pools)-[\w-]+")
_SHAPE = re.compile(r"(\S+?):\s*\[(\s*[0-9]+\s*(?:,\s*[0-9]+\s*)*)\]")


def drive_compile(args: argparse.Namespace) -> int:
    def gather(prefix: str) -> dict[str, Any]:
        given = ((key.replace("_", "-"), value) for key, value in vars(args).items() if isinstance(value, str))
        start = prefix.replace("_", "-")
        return {key.removeprefix(start): read_value(value) for key, value in given if key.startswith(start)}

    require(not _SHAPE.sub("", args.input_shapes).strip(), '--input-shapes has the form "a:[1,28,28] b:[10]"')
    shapes = {name: [*map(int, sizes.split(","))] for name, sizes in _SHAPE.findall(args.input_shapes)}
    hints = {
        name: read_value(size) for name, _, size in (h.partition(":") for h in args.workspace_pools_size_hint_bytes)
    }
    require(all(isinstance(size, int) for size in hints.values()), "a pool's size hint has the form NAME:BYTES")
    names = re.findall(r"[^,\s]+", args.workspace_pools)
    pools = [WorkspacePoolInfo(name, (), PoolInfoProperties(hints.get(name, -1))) for name in names]
    compile_model(
        load_model(args.FILE, args.model_format, shapes or None),
        args.target,
        args.opt_level,
        Executor(args.executor, gather(f"executor-{args.executor}-")),
        Runtime(args.runtime, gather(f"runtime-{args.runtime}-")),
        package_path=args.output,
        output_format=args.output_format,
        dump_code=re.findall(r"[^,\s]+", args.dump_code),
        disabled_pass=re.findall(r"[^,\s]+", args.disabled_pass),
        pass_context_configs=args.pass_config,
        additional_target_options={name: gather(f"target-{name}-") for name in re.findall(r"[\w-]+", args.target)},
        mod_name=args.module_name,
        workspace_pools=WorkspaceMemoryPools(pools),
        desired_layout=args.desired_layout,
    )
    return 0


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tvmc", description=__doc__, allow_abbrev=False)
    parser.add_argument("command", metavar="compile")
    parser.add_argument("FILE")
    family: dict[str, Any] = {match[0]: {} for word in argv if (match := _FAMILY.match(word))}
    for flags, settings in (family | _FLAGS).items():
        parser.add_argument(*flags.split(), **settings)
    if argv and (instead := find_advice("tvm.driver.tvmc", argv[0])):
        parser.error(f"{argv[0]} is left out on purpose: {instead}")
    if (args := parser.parse_args(argv)).command != "compile":
        parser.error(f"the command is compile, not {args.command}")
    try:
        with use_guard(WriteGuard()), escape_streams():
            return drive_compile(args)
    except RelayError as error:
        report(error)
        return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
