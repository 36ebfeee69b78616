"""The C functions that kernels call. A source file gets only those that it uses.

In these headers, blank lines part the definitions. One whose name ends in `_I` serves every integer type, one in `_F`
both floats, and one in `_T` all of them: `T` is the type, `UNSIGNED` its unsigned twin, and `MATH(sqrt)` the function
of <math.h> for it. Lines before a file's first blank line go with anything that is taken from it.
"""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from relay.c.processors import Processor
from relay.ir.traversal import reachable

SUFFIXES = {"int32": "i32", "uint32": "u32", "int64": "i64", "uint64": "u64", "float32": "f32", "float64": "f64"}
C_TYPES = {f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)} | {
    "bool": "uint8_t",
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
    "float32": "float",
    "float64": "double",
}
"""How each dtype is stored."""

_DEFINED = re.compile(r"^(?:static [^(\n]*?(\w+)\(|typedef .*?(\w+)(?: __attribute__.*)?;)", re.MULTILINE)
_WORD = re.compile(r"[A-Za-z_]\w*")
_DTYPES = {suffix: dtype for dtype, suffix in SUFFIXES.items()}


@cache
def _read_definitions(files: tuple[str, ...]) -> dict[str, tuple[str, str]]:
    """By name, each with the lines that its file needs."""
    definitions: dict[str, tuple[str, str]] = {}
    for name in reversed((*files, "scalars.h")):
        opening, *parts = (Path(__file__).parent / name).read_text(encoding="utf-8-sig").strip().split("\n\n")
        needed = "".join(line for line in opening.splitlines(keepends=True) if line.startswith("#")).strip()
        definitions |= {"".join(names): (needed, part) for part in parts for names in _DEFINED.findall(part)}
    return definitions


@cache
def find_helper(name: str, processor: Processor) -> tuple[str, str] | None:
    definitions = _read_definitions(processor.helpers)
    stem, _, suffix = name.rpartition("_")
    if name in definitions or suffix not in _DTYPES:
        needed, text = definitions.get(name, ("", ""))
    else:
        kind, c_type = "F" if suffix[0] == "f" else "I", C_TYPES[_DTYPES[suffix]]
        needed, text = definitions.get(f"{stem}_{kind}") or definitions.get(f"{stem}_T", ("", ""))
        text = re.sub(r"MATH\((\w+)\)", r"\1f" if suffix == "f32" else r"\1", re.sub(r"_[IFT]\b", f"_{suffix}", text))
        text = re.sub(r"\bT\b", c_type, text).replace("UNSIGNED", f"u{c_type.removeprefix('u')}")
    return (needed, re.sub(r"\bLANES\b", str(processor.lanes), text)) if text else None


def print_helpers(sources: Iterable[str], processor: Processor) -> str:
    """The headers and the definitions that `sources` need, each after those that it needs itself."""

    def list_used(text: str) -> list[str]:
        words = dict.fromkeys(_WORD.findall(re.sub(r"(?s)/\*.*?\*/", "", text)))
        return [word for word in words if find_helper(word, processor)]

    text = "\n".join(sources)
    found = [
        find_helper(name, processor)
        for name in reachable(list_used(text), lambda name: list_used(_get_text(name, processor)))
    ]
    definitions = dict.fromkeys(pair[1] for pair in found if pair)
    headers = ["#include <stdint.h>", "#include <string.h>"]
    headers += ["#include <math.h>"] * bool(re.search(r"\b(float|double)\b", "\n".join([text, *definitions])))
    return "\n\n".join(
        ["\n".join(filter(None, dict.fromkeys([*headers, *(pair[0] for pair in found if pair)]))), *definitions]
    )


def _get_text(name: str, processor: Processor) -> str:
    return (find_helper(name, processor) or ("", ""))[1]
