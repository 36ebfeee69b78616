"""Makes calls of each operator, most of which make no sense."""

import math
import random
import traceback
from collections import defaultdict
from contextlib import suppress
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import numpy as np
from support import check

import relay
from relay.ir import dtypes
from relay.ir.attrs import DType
from relay.ir.composite import COMPOSITES, expand
from relay.ir.declaration import REQUIRED, Tensors
from relay.ir.dims import ANY, UnknownDim
from relay.ir.op import OPERATORS, declaration_of
from relay.ir.traversal import post_order
from relay.ir.types import UNIT, TensorType, TupleType, Type, tensors_in

BUILT_IN = sorted(name for name in OPERATORS if OPERATORS.is_built_in(name))
SIZES = [0, 1, 1, 1, 2, 2, 2, 3, 4, 4, 8, ANY]
DTYPES = ["float32", "float32", "int32", "int32", "int8", "uint8", "int16", "int64", "float16", "float64", "bool"]
ODD_DTYPES = ["bfloat16", "int4", "e4m3_float8", "int3", "float32x4", "handle64", "custom[posit]16"]
INTEGERS = [-5, -4, -3, -2, -1, -1, 0, 0, 1, 1, 1, 2, 2, 3, 4, 7, 64, 2**31, 2**63, -(2**63), 10**400]
FLOATS = [-1.0, 0.0, 0.25, 0.5, 1.0, 2.0, 1e-45, 1e39, 1e308, math.inf, -math.inf, math.nan]
LAYOUTS = "N NC NCW NWC NCHW NHWC NCHW2c NCHW2h CHW NCDHW OIW OIHW HWIO IOHW GOIHW OIHW2i2o OIDHW IHW NC2n"
STRINGS = ["", "?", "ij,jk->ik", "ii", "...i->...", "i,i", "4i2j", "9" * 5000 + "i", "tile", "exp", *LAYOUTS.split()]


class Fuzzer:
    """Changes calls a part at a time. It keeps those that end in a new way, and so gets past check after check."""

    def __init__(self, name):
        self.op, self.random = OPERATORS[name], random.Random(name)
        self.declaration = self.op.declaration

    def make_dtype(self):
        return self.random.choice(ODD_DTYPES if self.random.random() < 0.05 else DTYPES)

    def make_type(self, annotation, like=None):
        pick = self.random.choice
        if annotation == Tensors or (annotation is Type and pick([True, False])):
            first = self.make_type(TensorType)
            return TupleType(pick([first, self.make_type(TensorType, first)]) for _ in range(pick(range(4))))
        if not isinstance(like, TensorType) or self.random.random() < 0.3:
            return TensorType([pick(SIZES) for _ in range(pick([0, 0, 1, 1, 2, 3, 4, 4, 5]))], self.make_dtype())
        shape = [pick([size, size, pick(SIZES)]) for size in like.shape]
        return pick([like, like.with_dtype(self.make_dtype()), like.with_shape(shape)])

    def make_value(self, annotation):
        pick, origin, arguments = self.random.choice, get_origin(annotation), get_args(annotation)
        if origin in (Union, UnionType):
            return self.make_value(pick(arguments))
        if origin is tuple:
            return tuple(self.make_value(arguments[0]) for _ in range(pick([0, 1, 1, 2, 2, 2, 3, 4])))
        if annotation is object:
            return self.make_value(pick([int, str, tuple[tuple[int | str, ...], ...], NoneType]))
        choices = {int: INTEGERS, float: FLOATS, bool: [False, True], str: STRINGS, UnknownDim: [ANY], NoneType: [None]}
        choices[DType] = ["", self.make_dtype(), self.make_dtype()]
        return pick(arguments if origin is Literal else choices[annotation])

    def make_constant(self, ty):
        if isinstance(ty, TupleType):
            return tuple(map(self.make_constant, ty.fields))
        numbers = FLOATS if dtypes.is_float(ty.dtype) else INTEGERS[:17]
        flat = [self.random.choice([1, self.random.choice(numbers)]) for _ in range(math.prod(ty.shape))]
        return np.array(flat).astype(dtypes.to_numpy(ty.dtype)).reshape(ty.shape)

    def mutate(self, case):
        types, attrs = dict(case[0]), dict(case[1])
        for key in self.random.choices([*types, *attrs], k=self.random.choice([1, 1, 2, 3])):
            if key in types and (key not in attrs or self.random.random() < 0.5):
                like = self.random.choice([types[key], *types.values()])
                types[key] = self.make_type(self.declaration.inputs[key], like)
            else:
                attrs[key] = self.make_value(self.declaration.attributes[key].annotation)
        return types, attrs

    def apply(self, types, attrs):
        """All that a checker and a pass do with a call."""
        call = relay.Call(self.op, [relay.Var("x", ty) for ty in types], attrs)
        if types and self.random.random() < 0.3:
            self.declaration.decided_inputs(types[0], call.attrs)
        tensors = tensors_in(TupleType([*types, result := self.declaration.result_type(types, call.attrs)]))
        if self.declaration.macs:
            self.declaration.macs(result, *types, **call.attrs)
        is_small = all(math.prod(n for n in each.shape if type(n) is int and n) < 10**6 for each in tensors)
        if self.op.name in COMPOSITES and is_small:
            known = {at: types[at] for at in COMPOSITES[self.op.name].known}
            if all(ty.is_static for ty in known.values()):
                expand(call, {at: self.make_constant(ty) for at, ty in known.items()})

    def run(self, count, examples):
        types = {key: self.make_type(annotation) for key, annotation in self.declaration.inputs.items()}
        attrs = {
            key: self.make_value(annotation) if default is REQUIRED else default
            for key, (annotation, _, default) in self.declaration.attributes.items()
        }
        cases = dict(enumerate([(types, attrs), *examples]))
        for _ in range(count):
            kept = list(cases.values())
            case = self.mutate(self.random.choice([self.random.choice(kept), kept[-1], cases.get(None, kept[-1])]))
            try:
                self.apply(list(case[0].values()), case[1])
                cases[None] = case
            except relay.RelayError as error:
                self.judge(error, case)
                frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
                cases[tuple(line for _, line in frames)] = case

    def judge(self, error, case):
        assert not isinstance(error, relay.RelayInternalError), case


def collect_examples(folders):
    """The sound calls of each operator in some folders' programs, as cases."""
    found = defaultdict(dict)
    for path in sorted(path for folder in folders for path in folder.rglob("*.relay")):
        with suppress(relay.RelayError):
            for node in post_order(*check(path.read_bytes()).functions.values()):
                if (declaration := declaration_of(node)) and node.args:
                    types = tuple(arg.known_type or UNIT for arg in node.args)
                    found[declaration.name][types, node.attrs] = dict(zip(declaration.inputs, types)), node.attrs
    return {name: list(cases.values())[:20] for name, cases in found.items()}
