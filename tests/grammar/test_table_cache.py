"""The parser's tables, which are kept on disk."""

import os
import subprocess
import sys


def test_the_parsers_damaged_tables_are_built_again(tmp_path):
    """Lark itself would load these tables, and take `iF` for the keyword."""

    def parse(home):
        command = [sys.executable, "-c", "import relay; relay.parse('if (True) { 1 } else { 2 }')"]
        subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(home)}, check=True)

    parse(tmp_path)
    (tables,) = tmp_path.glob("relay-ir/grammar/*/tables")
    assert b"\x02if" in tables.read_bytes()
    tables.write_bytes(tables.read_bytes().replace(b"\x02if", b"\x02iF"))
    parse(tmp_path)
    assert b"\x02iF" not in tables.read_bytes()
    parse(tables)  # No folder can be made there.
