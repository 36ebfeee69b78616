"""Reads the one kernel of a PTX module."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

TYPES = {
    f"{letter}{bits}": np.dtype(f"{kind}{bits}")
    for letter, kind in (("b", "uint"), ("u", "uint"), ("s", "int"), ("f", "float"))
    for bits in (8, 16, 32, 64)
    if (letter, bits) != ("f", 8)
} | {"pred": np.dtype(bool), "bf16": np.dtype(ml_dtypes.bfloat16), "tf32": np.dtype("float32")}

_VARIABLE = re.compile(r"\.(shared|local|global|const) \.align \d+ \.b8 (\S+)\[(\d+)\](?: = \{(.*)\})?;")
_STATEMENT = re.compile(r"([\w$]+):\s|(?:@(!?%?\w+)\s+)?([.\w:]+)([^;]*);")
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s]+")


class Instruction(NamedTuple):
    """`@!%p1 ld.global.v2.f32 {%f1, %f2}, [%rd1+8];` has a guard, the name ld, three modifiers and two operands."""

    guard: str | None
    name: str
    modifiers: list[str]
    operands: list[str | list[str]]
    types: list[str]
    """The modifiers that are types."""

    @property
    def opcode(self):
        return ".".join([self.name, *self.modifiers])


class Variable(NamedTuple):
    space: str
    name: str
    size: int
    contents: list[int]


class Program(NamedTuple):
    parameters: list[str]
    variables: list[Variable]
    instructions: list[Instruction]
    labels: dict[str, int]


def parse(text):
    text = re.sub(r"//.*", "", text)
    variables = [
        Variable(space, name, int(size), [int(byte) for byte in contents.split(",") if byte])
        for space, name, size, contents in _VARIABLE.findall(text)
    ]
    heading, _, body = text.partition(".entry ")[2].partition("{")
    program = Program(re.findall(r"\w+_param_\d+", heading), variables, [], {})
    for label, guard, opcode, rest in _STATEMENT.findall(body):
        if label:
            program.labels[label] = len(program.instructions)
        elif not opcode.startswith("."):
            name, *modifiers = opcode.split(".")
            operands = [_OPERAND.findall(text[1:-1]) if text[0] == "{" else text for text in _OPERAND.findall(rest)]
            types = [modifier for modifier in modifiers if modifier in TYPES]
            program.instructions.append(Instruction(guard or None, name, modifiers, operands, types))
    return program


def immediate(text):
    """The bits of a constant such as `-1`, `0x10U` or `0f3F800000`, or None for a name."""
    if text[:2] in ("0f", "0F", "0d", "0D"):
        return int(text[2:], 16)
    return int(text.removesuffix("U"), 0) % 2**64 if text[0] in "-0123456789" else None
