"""Writes what is generated from the declarations, operators.md and the `.pyi` files: python spec/generate.py"""

from inspect import cleandoc
from itertools import groupby
from pathlib import Path

from stubs import stubs

from relay.ir.composite import composites
from relay.ir.making import declared
from relay.ir.op import OPERATORS, REQUIRED, Declaration, Tensors
from relay.ir.text.values import ValuePrinter

REFERENCE = Path(__file__).with_name("operators.md")
INTRODUCTION = """# Operators

Generated from the declarations in `ir/ops/` by `python spec/generate.py`. An input is a tensor unless it is marked
`(...)`, a tuple of tensors. An attribute with no default must be given. The dtype `""` leaves the choice to the
operator. A *composite* is defined by simpler operators, in `ir/composites/`.
"""


def entry(declaration: Declaration) -> str:
    inputs = (f"({name}...)" if kind == Tensors else name for name, kind in declaration.inputs.items())
    parts = [f"### {declaration.name}", f"`{declaration.name}({', '.join(inputs)})`", cleandoc(declaration.doc)]
    if declaration.name in composites():
        parts[1] += ", a composite"
    if declaration.cannot_run:
        parts.append(f"It cannot run: {declaration.cannot_run}.")
    rows = [
        f"| `{name}` | {kind.description} | {'' if default is REQUIRED else f'`{ValuePrinter().show(default)}`'} |"
        for name, (_, kind, default) in declaration.attributes.items()
    ]
    if rows:
        parts.append("\n".join(["| Attribute | Takes | Default |", "|---|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def reference() -> str:
    def family(declaration: Declaration) -> str:
        return f"{declaration.name.partition('.')[0]}.*" if "." in declaration.name else "Core"

    built_in = [declared(op) for name, op in OPERATORS.items() if OPERATORS.is_built_in(name)]
    sections = [INTRODUCTION]
    for name, members in groupby(sorted(built_in, key=lambda each: (family(each), each.name)), family):
        sections += [f"## {name}\n", *map(entry, members)]
    return "\n".join(sections)


def generated() -> dict[Path, str]:
    return {REFERENCE: reference(), **stubs()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
