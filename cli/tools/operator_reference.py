"""An operator's entry in the reference, as Markdown."""

from inspect import cleandoc

from relay.ir.composite import composites
from relay.ir.declaration import REQUIRED, Declaration, Tensors
from relay.ir.text.values import ValuePrinter


def format_entry(declaration: Declaration) -> str:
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
