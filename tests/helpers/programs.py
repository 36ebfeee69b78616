"""Seeded random programs, well typed, that use the whole language."""

import random

import numpy as np

import relay
from relay.ir import dtypes

INT = relay.scalar_type("int32")
AWKWARD = [
    *(
        "x",
        "x",
        "x.0",
        "x.0.1",
        "0",
        "1",
        "7up",
        "",
        "_",
        "a b",
        "a/b",
        "a/",
        "/a",
        "a//b",
        "a/*b",
        "a::b",
        "a:0",
        "a:b",
    ),
    *(
        "if",
        "ref",
        "True",
        "inff",
        "meta",
        "größe",
        "尺寸",
        'q"q',
        "b\\",
        "l\nm",
        "\r",
        "\0",
        "\x85",
        "%",
        "*/",
        "\ud800",
    ),
    "#[metadata]",
]
FLOATS = [0.0, -0.0, 0.1, 1 / 3, 1e-45, 5e-324, 1e300, 16777217.0, float("inf"), -float("inf"), float("nan")]


def random_tensor(rng, dtype):
    """Any bits at all, so NaNs with payloads and subnormals too."""
    shape = [rng.randrange(4) for _ in range(rng.choice([0, 0, 1, 2]))]
    numpy_dtype = dtypes.to_numpy(dtype)
    if dtypes.is_float(dtype) and rng.random() < 0.3:
        with np.errstate(all="ignore"):
            return np.full(shape, rng.choice(FLOATS)).astype(numpy_dtype)
    raw = rng.randbytes(int(np.prod(shape)) * numpy_dtype.itemsize)
    mask = {"bool": 1, "int4": 15, "uint4": 15}.get(dtype, 255)
    return np.frombuffer(bytes(byte & mask for byte in raw), numpy_dtype).reshape(shape)


class Generator:
    """The program depends on `seed` alone, and its names on `naming`. The `change`th choice that can differ does."""

    def __init__(self, seed, naming=0, change=None):
        self.rng, self.names = random.Random(seed), random.Random(f"{seed} {naming}")
        self.change, self.choices = change, 0
        header, element = relay.GlobalTypeVar("Maybe"), relay.TypeVar(self.names.choice(AWKWARD))
        self.just, self.nothing = relay.Constructor("just", [element], header), relay.Constructor("No", [], header)
        self.data = relay.TypeData(header, [element], [self.just, self.nothing])

    def either(self, usual, changed):
        self.choices += 1
        return changed if self.choices - 1 == self.change else usual

    def var(self, ty=None):
        return relay.Var(self.names.choice(AWKWARD), ty)

    def module(self):
        params = [self.var(INT), self.var(INT)]
        name = self.rng.choice(AWKWARD)
        helper = relay.Function([param := self.var(INT)], self.integer([param], 2))
        body = relay.Tuple([self.integer(list(params), 4), relay.GlobalVar(name)(params[0]), self.tensor()])
        return relay.IRModule({"main": relay.Function(params, body), name: helper}, {self.data.header: self.data})

    def tensor(self):
        array = random_tensor(self.rng, self.rng.choice(dtypes.RUNNABLE))
        return relay.Constant(self.either(array, array[None]))

    def attribute(self):
        rng = self.rng
        value = rng.choice([rng.choice(AWKWARD), rng.choice(FLOATS), rng.randrange(-(2**40), 2**40), (1, (2.5, "s"))])
        return {rng.choice(AWKWARD): self.either(value, (value,))}

    def integer(self, known, depth):
        """An int32 expression. `known` holds those that it may share, and gains it."""
        rng = self.rng
        if depth == 0 or rng.random() < 0.1:
            number = rng.choice([0, 1, -7, 2**31 - 1, -(2**31)])
            return rng.choice(known) if rng.random() < 0.7 else relay.Constant.scalar(self.either(number, 5), "int32")

        def part(*added):
            return self.integer([*known, *added] if added else known, depth - 1)

        def call(name, *args, **attrs):
            return relay.Call(relay.Op.get(name), args, attrs)

        var = self.var(rng.choice([INT, None]))
        match rng.randrange(9):
            case 0:
                node = call(self.either(rng.choice(["add", "multiply"]), "maximum"), part(), part())
            case 1:
                args = [part(), call("bitwise_not", known[0])]
                node = call("subtract", *self.either(args, args[::-1]))
            case 2:
                node = relay.Let(var, part(), part(var))
            case 3:
                node = relay.If(call("less", part(), part()), part(), part())
            case 4:
                node = relay.Function([var], part(var), attrs=self.attribute())(part())
            case 5:
                pair = self.var()
                node = relay.Let(pair, relay.Tuple([part(), part()]), relay.TupleGetItem(pair, self.either(0, 1)))
            case 6:
                cell = self.var()
                write = relay.Let(self.var(), relay.RefWrite(cell, part()), relay.RefRead(cell))
                node = relay.Let(cell, relay.RefCreate(part()), write)
            case 7:
                var = self.var(INT)
                arms = [
                    relay.Clause(relay.PatternConstructor(self.just, [relay.PatternVar(var)]), part(var)),
                    relay.Clause(relay.PatternWildcard(), part()),
                ]
                node = relay.Match(
                    self.just(part()) if rng.random() < 0.7 else self.nothing(), arms, self.either(True, False)
                )
            case _:
                node = call("clip", part(), a_min=self.either(-0.0, 0.0), a_max=rng.choice([1 / 3, 1e300, 99.0]))
        known.append(node)
        return node
