"""The inner loops of products on a microcontroller: in plain C, with the DSP instructions, and with Helium."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from relay.c.constants import list_expanding_maps
from relay.c.helpers import C_TYPES
from relay.c.schedule.loops import depends_on
from relay.c.schedule.sums import make_sum
from relay.c.vectors import VectorPrinter
from relay.codegen.bounds import get_range
from relay.codegen.contraction import BYTES
from relay.codegen.evaluation import evaluate_tensor
from relay.codegen.indices import Index, make_counter, make_index, make_point
from relay.codegen.scalars import TRUE, Scalar, cast
from relay.codegen.tensors import LazyTensor, Load, Product, Reader
from relay.codegen.views import constant, read_array
from relay.ir import dtypes
from relay.ir.tensor import Array


def choose_multiplier(code: VectorPrinter, product: Product) -> Multiplier:
    lhs, rhs = product.inputs
    if product.dtype == "int32" and lhs.dtype in BYTES and rhs.dtype == "int8" and rhs.fixed and rhs.shape[1] > 1:
        return {"dsp": _Dsp, "helium": _Helium}.get(code.processor.dot, Multiplier)(code, product)
    return Multiplier(code, product)


class Multiplier:
    """Plain C, for any dtype. The patch has a row of terms for each row of the tile."""

    group = 1
    """Terms that a step takes at once."""

    def __init__(self, code: VectorPrinter, product: Product) -> None:
        self.code, self.product, (self.lhs, self.rhs) = code, product, product.inputs
        (_, rows, self.terms), columns = self.lhs.shape, self.rhs.shape[1]
        self.tile = self.choose_tile(rows, columns)
        self.length = -(-self.terms // self.group) * self.group
        point = make_point(self.lhs.shape)
        value = Reader()(self.lhs, point)
        is_run = isinstance(value, Load) and value.args[1] is TRUE and not depends_on(value.offset - point[2], point[2])
        # One row is read where it lies, since a long one would take much memory and is read only a few times.
        self.patch = None if self.tile[0] == 1 and is_run and self.length == self.terms else self.make_patch()

    def choose_tile(self, rows: int, columns: int) -> tuple[int, int]:
        height, width = (
            self.code.processor.float_tile if dtypes.is_float(self.product.dtype) else self.code.processor.tile
        )
        if self.product.dtype == "int64":
            height, width = max(height // 2, 1), max(width // 2, 2)
        return min(rows, height), min(columns, width * (2 if rows == 1 else 1))

    def make_patch(self) -> LazyTensor:
        patch = LazyTensor(shape=(self.tile[0], self.length), dtype=self.lhs.dtype, stored=True, fixed=False)
        self.code.add_scratch("patch", patch, patch.shape)
        return patch

    def copy_run(self, row: Index, start: Index, k: Index, value: Scalar, address: str | None) -> None:
        """Puts `value`, for each `k`, at the term `start + k`. If they are neighbours, they lie at `address`."""
        assert self.patch
        with self.code.loop(k, unroll=8):
            self.code.store(self.patch, (row, start + k), value)

    def split_weights(self) -> Array:
        """They are `(batch, panel, column, term)`, padded with zeros, so any integer will do at a patch's end."""
        weights, width = evaluate_tensor(self.rhs), self.tile[1]
        padded = np.pad(weights, ((0, 0), (0, -weights.shape[1] % width), (0, self.length - self.terms)))
        return padded.reshape(len(weights), -1, width, self.length)

    def start_tile(self, batch: Index) -> None:
        is_packed = self.rhs.fixed and not list_expanding_maps(self.rhs, self.code.processor)
        self.weights = constant(self.split_weights().swapaxes(2, 3)) if is_packed else None

    def declare_sums(self) -> list[list[str]]:
        names = [[f"sum{i}_{j}" for j in range(self.tile[1])] for i in range(self.tile[0])]
        for row in names:
            c_type = self.code.print_type(make_sum(self.code, self.product, row[0]))
            self.code.line(f"{c_type} {', '.join(f'{name} = 0' for name in row)};")
        return names

    def multiply(self, batch: Index, top: Index, panel: Index) -> list[list[str]]:
        """Gives the names of the sums of a tile."""
        code, (height, width), dtype, read = self.code, self.tile, self.product.dtype, Reader()
        k, names = make_counter("k", self.terms), self.declare_sums()
        factors = [
            read(self.patch, (make_index(i), k)) if self.patch else read(self.lhs, (batch, top, k))
            for i in range(height)
        ]
        columns = [(batch, panel * width + j, k) for j in range(width)]
        weights = [
            read(self.weights, (batch, panel, k, make_index(j)))
            if self.weights
            else read.when(point[1] < self.rhs.shape[1])(self.rhs, point)
            for j, point in enumerate(columns)
        ]
        with code.loop(k, unroll=4 if not dtypes.is_float(dtype) and height * width >= 8 else 2):
            code.name(*(cast(each, dtype) for each in factors))
            for j, weight in enumerate(weights):
                code.name(cast(weight, dtype))
                for i, factor in enumerate(factors):
                    total = make_sum(code, self.product, names[i][j])
                    code.assign(total, Scalar("multiply_add", (cast(factor, dtype), cast(weight, dtype), total), dtype))
        return names

    def print_row_address(self, batch: Index, top: Index) -> str:
        first = Reader()(self.lhs, (batch, top, make_index(0)))
        return "patch" if self.patch else self.code.print_address(first.detail, first.offset)  # type: ignore[attr-defined]

    def repeat(self, count: int, most: int) -> Iterator[None]:
        """Yields in each loop of a nest that runs `count` times, and whose inner loops are unrolled whole."""
        sizes = range(min(count, most), min(count, most) // 2, -1)
        size = min(sizes, key=lambda size: bool(count % size))
        with self.code.loop(make_counter("part", count // size)), self.code.loop(make_counter("k", size), unroll=size):
            yield
        if count % size:
            with self.code.block(), self.code.loop(make_counter("k", count % size)):
                yield


class _Dsp(Multiplier):
    """SMLAD multiplies two pairs of int16s. A word of weights has two terms for each of two columns.

    Its halves are `256 * b + a` for weights `a` and `b`. So one instruction extracts the `a`s, and none the `b`s: their
    sum is that for the whole halves less that for the `a`s, over 256. This is exact while the sum stays below 2^23.
    """

    group = 4

    def choose_tile(self, rows: int, columns: int) -> tuple[int, int]:
        return (1, min(columns + columns % 2, 8 if not columns % 8 else 4)) if rows == 1 else (min(rows, 3), 2)

    def make_patch(self) -> LazyTensor:
        # Runs of whole words are widened by words, which swaps the middle two of four terms.
        self.is_by_words = not self.product.term_shape[-1] % 4
        patch = LazyTensor(shape=(self.length // 2 * self.tile[0],), dtype="int32", stored=True, fixed=False)
        self.code.add_scratch("patch", patch, patch.shape)
        return patch

    def locate(self, row: Index, term: Index) -> Index:
        """In int16s. Each group of four terms has all the rows."""
        return term // 4 * 4 * self.tile[0] + row * 4 + term % 4

    def copy_run(self, row: Index, start: Index, k: Index, value: Scalar, address: str | None) -> None:
        code, count, dtype = self.code, k.high + 1, self.lhs.dtype
        if not self.is_by_words:
            with code.loop(k, unroll=4):
                offset, text = code.emit(self.locate(row, start + k), value)
                code.line(f"((half_word *)patch)[{offset}] = {text};")
            return
        word = make_counter("word", count // 4)
        first = code.emit_scalar(self.locate(row, start + word * 4) // 2)
        if address:
            with code.loop(word, unroll=8):
                code.line(f"const int32_t bytes = read_word({address} + {code.emit_scalar(word * 4)});")
                code.line(f"patch[{first}] = even_{dtype}(bytes), patch[{first} + 1] = odd_{dtype}(bytes);")
        elif not depends_on(value, k):
            with code.loop(word, unroll=2):
                code.line(f"patch[{first}] = patch[{first} + 1] = repeat_half({code.emit_scalar(value)});")
        else:
            with code.loop(k):
                offset, text = code.emit(self.locate(row, start + k // 4 * 4) + k % 2 * 2 + k // 2 % 2, value)
                code.line(f"((half_word *)patch)[{offset}] = {text};")

    def start_tile(self, batch: Index) -> None:
        weights = self.split_weights().astype(np.int32)
        weights = weights.reshape(*weights.shape[:2], -1, 2, self.length // 4, 4)
        weights = weights[..., [0, 2, 1, 3]] if not self.patch or self.is_by_words else weights
        low, high = weights[:, :, :, 0], weights[:, :, :, 1]
        halves, reach = 256 * high + low, get_range(self.lhs.dtype).magnitude * np.abs(high).sum((-2, -1)).max()
        self.is_joined = reach < 2**23 and halves.min() >= -(2**15)
        halves = halves if self.is_joined else 256 * high + low % 256
        words = np.ascontiguousarray(halves.swapaxes(2, 3).astype("<i2")).view("<i4").reshape(len(weights), -1)
        self.weights = read_array(words)
        self.code.line(f"const int32_t *weights = {self.code.print_address(self.weights, batch * words.shape[1])};")

    def multiply(self, batch: Index, top: Index, panel: Index) -> list[list[str]]:
        code, (height, width), names = self.code, self.tile, self.declare_sums()
        c_type = "int32_t" if self.patch else C_TYPES[self.lhs.dtype]
        code.line(f"const {c_type} *terms = {self.print_row_address(batch, top)};")
        for _ in self.repeat(self.length // 4, 16 if height > 1 else 4):
            if not self.patch:
                code.line("const int32_t bytes = read_word(terms);")
                code.line("terms += 4;")
                code.line(f"const two_words x0 = {{even_{self.lhs.dtype}(bytes), odd_{self.lhs.dtype}(bytes)}};")
            for pair in range(width // 2):
                code.line(f"const two_words w{pair} = read_two(&weights);")
                for i, row in enumerate(names):
                    if self.patch and not pair:
                        code.line(f"const two_words x{i} = read_two(&terms);")
                    forms = ("{}" if self.is_joined else "odd_int8({})", "even_int8({})")
                    for name, form in zip((row[2 * pair + 1], row[2 * pair]), forms):
                        first, second = (f"x{i}.{at}, {form.format(f'w{pair}.{at}')}" for at in ("first", "second"))
                        code.line(f"{name} = dot_pairs({second}, dot_pairs({first}, {name}));")
        for row in names if self.is_joined else ():
            for low, high in zip(row[::2], row[1::2]):
                code.line(f"{high} = subtract_i32({high}, {low}) >> 8;")
        return names


class _Helium(Multiplier):
    """VMLADAVA adds the products of 16 pairs of bytes to a register."""

    group = 16

    def choose_tile(self, rows: int, columns: int) -> tuple[int, int]:
        return (1, min(columns, 4)) if rows == 1 else (min(rows, 3), 2)

    def copy_run(self, row: Index, start: Index, k: Index, value: Scalar, address: str | None) -> None:
        assert self.patch
        target = self.code.print_address(self.patch, self.patch.offset((row, start)))
        if address and k.high:
            self.code.line(f"copy_bytes({target}, {address}, {k.high + 1});")
        else:
            super().copy_run(row, start, k, value, address)

    def start_tile(self, batch: Index) -> None:
        weights = self.split_weights()
        self.weights = read_array(weights.reshape(*weights.shape[:3], -1, 16).swapaxes(2, 3).reshape(len(weights), -1))
        self.code.line(
            f"const int8_t *weights = {self.code.print_address(self.weights, batch * self.weights.shape[1])};"
        )

    def multiply(self, batch: Index, top: Index, panel: Index) -> list[list[str]]:
        code, width, names = self.code, self.tile[1], self.declare_sums()
        code.line(f"const int8_t *terms = {self.print_row_address(batch, top)};")
        for _ in self.repeat(self.length // 16, 8):
            code.line(f"const int8x16_t {', '.join(f'w{j} = load_sixteen(weights + {16 * j})' for j in range(width))};")
            for i, row in enumerate(names):
                code.line(f"const int8x16_t x{i} = load_sixteen(terms + {i * self.length});")
                for j, name in enumerate(row):
                    code.line(f"{name} = dot_sixteen(x{i}, w{j}, {name});")
            code.line(f"terms += 16, weights += {16 * width};")
        return names
