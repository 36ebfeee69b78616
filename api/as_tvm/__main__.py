"""`python -m relay.as_tvm SCRIPT ARGS...`, or `-m MODULE ARGS...`, runs a program whose `tvm` is Relay.

`--path` prints the folder that it puts on PYTHONPATH for subprocesses.
"""

import os
import runpy
import sys
from pathlib import Path


def main(arguments: list[str]) -> None:
    folder = str(Path(__file__).parent / "path")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
    match arguments:
        case ["--path"]:
            print(folder)
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if Path(script).is_file():
            sys.argv = arguments
            # As Python does, it puts the script's folder in the place of the current one.
            if not sys.flags.safe_path:
                sys.path[0] = str(Path(script).resolve().parent)
            runpy.run_path(script, run_name="__main__")
        case ["-h" | "--help"]:
            print(__doc__)
        case _:
            print(f"there is no script {arguments[0]}" if arguments else __doc__, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main(sys.argv[1:])
