"""`python -m relay.as_tvm` puts this folder on PYTHONPATH, so that `import tvm` works in a subprocess too."""

import sys
from importlib import import_module

if __name__ == "tvm":
    del sys.modules["tvm"]
    import_module("relay.as_tvm")
    import_module("tvm")
