"""Writes what is generated from the declarations, operators.md and the `.pyi` files: python spec/generate.py"""

from itertools import groupby
from pathlib import Path

from stubs import stubs

from relay.cli.tools.operator_reference import format_entry
from relay.ir.builders import require_declaration
from relay.ir.declaration import Declaration
from relay.ir.op import OPERATORS

REFERENCE = Path(__file__).with_name("operators.md")
INTRODUCTION = """# Operators

Generated from the declarations in `ir/ops/` by `python spec/generate.py`. An input is a tensor unless it is marked
`(...)`, a tuple of tensors. An attribute with no default must be given. The dtype `""` leaves the choice to the
operator. A *composite* is defined by simpler operators, in `ir/composites/`.
"""


def reference() -> str:
    def family(declaration: Declaration) -> str:
        return f"{declaration.name.partition('.')[0]}.*" if "." in declaration.name else "Core"

    built_in = [require_declaration(op) for name, op in OPERATORS.items() if OPERATORS.is_built_in(name)]
    sections = [INTRODUCTION]
    for name, members in groupby(sorted(built_in, key=lambda each: (family(each), each.name)), family):
        sections += [f"## {name}\n", *map(format_entry, members)]
    return "\n".join(sections)


def generated() -> dict[Path, str]:
    return {REFERENCE: reference(), **stubs()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
