"""The instructions that a thread runs by itself, on values of the types that their modifiers name.

An approximation, such as `ex2.approx`, is computed as closely as NumPy can.
"""

import operator

import numpy as np

from ptx.syntax import TYPES

_WIDER = {np.dtype("float32"): np.float64, np.dtype("float64"): np.longdouble}
_TO_INTEGER = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_RELATIONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}

_REAL = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": lambda a, b, c: a * b + c,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "copysign": lambda sign, magnitude: np.copysign(magnitude, sign),
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}

_INTEGER = {
    "add": np.add,
    "sub": np.subtract,
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}


def compute(instruction, read):
    """The result of `instruction`. `read(n, type)` gives its nth operand, of which the result is the 0th."""
    name, modifiers, ty = instruction.name, instruction.modifiers, instruction.types[-1]
    if name in _SPECIAL:
        return _SPECIAL[name](instruction, read, ty)
    values = [read(n, ty) for n in range(1, len(instruction.operands))]
    if ty in ("f32", "f64") and name in _REAL:
        exact = _REAL[name](*(_flushed(value, modifiers).astype(_WIDER[value.dtype]) for value in values))
        return _rounded(exact, TYPES[ty], modifiers)
    if TYPES[ty].kind in "iub" and name in _INTEGER and not {"cc", "sat"} & {*modifiers}:
        return _INTEGER[name](*values)
    if TYPES[ty].kind in "iu" and name in ("mul", "mad") and "cc" not in modifiers:
        product = _product(*values[:2], modifiers)
        return product if name == "mul" else product + read(3, f"{ty[0]}{8 * product.itemsize}")
    raise NotImplementedError(instruction.opcode)


def _product(a, b, modifiers):
    if "lo" in modifiers:
        return a * b
    if "wide" in modifiers:
        return a.astype(f"{a.dtype.kind}{2 * a.itemsize}") * b
    return (a.astype(object) * b.astype(object) >> 8 * a.itemsize).astype(a.dtype)


def _flushed(value, modifiers):
    if "ftz" not in modifiers or value.dtype != np.float32:
        return value
    return np.where(np.abs(value) < np.finfo(value.dtype).tiny, value * 0, value)


def _rounded(exact, dtype, modifiers):
    """To the nearest, with ties to even, unless a modifier gives a direction."""
    result = exact.astype(dtype)
    for mode, limit, overshot in (
        ("rm", -np.inf, result > exact),
        ("rp", np.inf, result < exact),
        ("rz", 0, np.abs(result) > np.abs(exact)),
    ):
        if mode in modifiers:
            result = np.where(overshot, np.nextafter(result, dtype.type(limit)), result)
    return np.nan_to_num(result).clip(0, 1) if "sat" in modifiers else _flushed(result, modifiers)


def _convert(instruction, read, source):
    modifiers, target, value = instruction.modifiers, instruction.types[0], read(1, source)
    dtype = TYPES[target]
    if "rna" in modifiers:  # To tf32: ten bits of mantissa, with ties away from zero.
        unit = np.ldexp(1.0, np.maximum(np.frexp(value)[1], -125) - 11)
        return (np.trunc(value / unit + np.copysign(0.5, value)) * unit).astype(dtype)
    if value.dtype.kind in "iu":
        return value.astype(dtype) if dtype.kind in "iu" else _rounded(value.astype(np.longdouble), dtype, modifiers)
    value = _flushed(value, modifiers).astype(np.float64)
    for mode in _TO_INTEGER.keys() & modifiers:
        value = _TO_INTEGER[mode](value)
    if dtype.kind in "iu":
        return np.nan_to_num(value).astype(np.longdouble).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return _rounded(value, dtype, modifiers)


def _compare(instruction, read, ty):
    """Where either is NaN, a float's relations are false, and those whose names end in u are true."""
    (relation, *_), a, b = instruction.modifiers, read(1, ty), read(2, ty)
    if len(instruction.operands) > 3:
        raise NotImplementedError(instruction.opcode)
    unordered = (a != a) | (b != b)
    if relation in ("nan", "num"):
        return unordered == (relation == "nan")
    return np.where(unordered, relation.endswith("u"), _RELATIONS[relation[:2]](a, b))


def _shift(instruction, read, ty):
    """An amount past the width counts as the width, in NumPy too."""
    value = read(1, ty)
    amount = np.minimum(read(2, "u32"), 8 * value.itemsize).astype(value.dtype)
    return value << amount if instruction.name == "shl" else value >> amount


def _joined(read):
    return read(2, "b32").astype(np.uint64) << 32 | read(1, "b32")


def _funnel_shift(instruction, read, ty):
    direction, mode, _ = instruction.modifiers
    amount = read(3, "u32") % 32 if mode == "wrap" else np.minimum(read(3, "u32"), 32)
    return (_joined(read) >> (32 - amount if direction == "l" else amount)).astype(np.uint32)


def _permute(instruction, read, ty):
    """Each hexadecimal digit of the last operand picks one of eight bytes, or from 8 up, its sign."""
    result = 0
    for place in range(4):
        digit = read(3, "b32") >> 4 * place & 15
        byte = _joined(read) >> 8 * (digit % 8) & 255
        result |= np.where(digit < 8, byte, (byte >> 7) * 255) << 8 * place
    return result.astype(np.uint32)


def _extract(instruction, read, ty):
    value = read(1, ty)
    width, (start, length) = 8 * value.itemsize, ((read(n, "u32") & 255).astype(np.int64) for n in (2, 3))
    above = np.maximum(width - start - length, 0)
    field = value << above.astype(value.dtype) >> np.minimum(above + start, width).astype(value.dtype)
    return np.where(length > 0, field, 0)


def _insert(instruction, read, ty):
    start, length = ((read(n, "u32") & 255).astype(TYPES[ty]) for n in (3, 4))
    field = (1 << length) - 1 << start
    return read(2, ty) & ~field | read(1, ty) << start & field


def _dot_product(instruction, read, ty):
    """`dp2a` multiplies two halves by the low or the high two bytes of a word, and `dp4a` four bytes by four."""
    count, (a_type, b_type) = int(instruction.name[2]), instruction.types
    a = read(1, a_type).view(TYPES[f"{a_type[0]}{32 // count}"]).reshape(-1, count)
    b = read(2, b_type).view(TYPES[f"{b_type[0]}8"]).reshape(-1, 4)
    b = b[:, 2:] if "hi" in instruction.modifiers else b[:, :count]
    return ((a.astype(np.int64) * b).sum(axis=1) + read(3, "s32")).astype(np.int32)


_SPECIAL = {
    "cvt": _convert,
    "cvta": lambda instruction, read, ty: read(1, ty),  # Here all state spaces are parts of one memory.
    "setp": _compare,
    "selp": lambda instruction, read, ty: np.where(read(3, "pred"), read(1, ty), read(2, ty)),
    "shl": _shift,
    "shr": _shift,
    "shf": _funnel_shift,
    "prmt": _permute,
    "bfe": _extract,
    "bfi": _insert,
    "dp2a": _dot_product,
    "dp4a": _dot_product,
}
