"""TVM's splittable generator, bit for bit, and fresh draws from NumPy's.

A key has ten words: four of secret, two of path (a bit for each split so far), two of counter, and two that mark the
next free bit of the path. The cipher is TVM's variant of Threefry-4x64-20, whose numbers are not Random123's: it adds
twice in each mix, and leaves out the last key injection.
"""

import math

import numpy as np

from relay.interp.draws import current_draws
from relay.interp.kernel import convert_array, kernel
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.tensor import Array

_SECRET, _BLOCK, _PATH, _COUNTER, _MARK = slice(0, 4), slice(4, 8), slice(4, 6), slice(6, 8), slice(8, 10)
_WORD_MAX = 2**64 - 1
_PARITY = np.uint64(0x1BD11BDAA9FC1A22)
_ROTATIONS = ((14, 16), (52, 57), (23, 40), (5, 37), (25, 33), (46, 12), (58, 22), (32, 32))
_ROUNDS = 20


def _mix(first: Array, second: Array, rotation: int) -> tuple[Array, Array]:
    total = first + second
    return total, (total + second) ^ (second << np.uint64(rotation) | second >> np.uint64(64 - rotation))


def _encrypt(key: Array, blocks: int) -> Array:
    """Four words for each of `blocks` blocks. The nth is the key's path and counter, with n added to every word."""
    schedule = np.append(key[_SECRET], np.bitwise_xor.reduce(key[_SECRET]) ^ _PARITY)
    a, b, c, d = key[_BLOCK, None] + np.arange(blocks, dtype=np.uint64)
    for turn in range(_ROUNDS):
        if turn % 4 == 0:
            subkey = np.roll(schedule, -(turn // 4))
            a, b, c, d = a + subkey[0], b + subkey[1], c + subkey[2], d + subkey[3] + np.uint64(turn // 4)
        left, right = _ROTATIONS[turn % len(_ROTATIONS)]
        (a, d), (c, b) = _mix(a, b, left), _mix(c, d, right)
    return np.stack((a, b, c, d), axis=1).ravel()


def _with_free_path(key: Array) -> Array:
    """`key`, or if its path is full, a key with a new secret and an empty path. TVM fills only the first word."""
    if key[_MARK][0]:
        return key
    return np.append(_encrypt(key, 1), np.array([0, 0, 0, 0, 1 << 63, 0], np.uint64))


@kernel("random.threefry_split")
def threefry_split(key: Array) -> tuple[Array, Array]:
    key = _with_free_path(key)
    left = key.copy()
    mark = int(key[_MARK][0])
    left[_MARK] = np.array([mark >> 1, (mark == 1) << 63], np.uint64)
    right = left.copy()
    right[_PATH] |= key[_MARK]
    return left, right


@kernel("random.threefry_generate")
def threefry_generate(key: Array, *, out_shape: Ints) -> tuple[Array, Array]:
    size = math.prod(out_shape)
    if int(key[_COUNTER][1]) + size >= _WORD_MAX:  # The counter would wrap, so the stream goes on in a new branch.
        key = threefry_split(key)[1]
        key[_COUNTER] = 0
    blocks, rest = divmod(size, 4)
    words = _encrypt(key, blocks)
    key = key.copy()
    key[_COUNTER] += np.array([0, 4 * blocks], np.uint64)
    if rest:
        words = np.append(words, _encrypt(key, 1)[:rest])
        key[_COUNTER] += np.array([0, 4], np.uint64)
    key[_COUNTER][0] = 0
    return key, words.reshape(out_shape)


@kernel("random.draw_uniform")
def draw_uniform(*, shape: Ints, dtype: str, low: float, high: float, seed: float | None) -> Array:
    unit = current_draws.get().find_generator(seed).random(shape)
    numbers = convert_array(np.asarray(unit * (high - low) + low), dtype)
    first, end = convert_array(np.array([low, high]), dtype)
    return np.where(numbers == end, np.nextafter(end, first), numbers)  # Rounding must not reach `high`.


@kernel("random.draw_normal")
def draw_normal(*, shape: Ints, dtype: str, mean: float, scale: float, seed: float | None) -> Array:
    return current_draws.get().find_generator(seed).standard_normal(shape) * scale + mean


@kernel("random.draw_uniform_like")
def draw_uniform_like(data: Array, *, dtype: str, low: float, high: float, seed: float | None) -> Array:
    return draw_uniform(shape=data.shape, dtype=dtype or dtypes.from_numpy(data.dtype), low=low, high=high, seed=seed)


@kernel("random.draw_normal_like")
def draw_normal_like(data: Array, *, dtype: str, mean: float, scale: float, seed: float | None) -> Array:
    return draw_normal(shape=data.shape, dtype=dtype, mean=mean, scale=scale, seed=seed)


@kernel("random.draw_multinomial")
def draw_multinomial(logits: Array, *, num_samples: int, dtype: str, seed: float | None) -> Array:
    wide = logits.astype(np.float64)
    greatest = wide.max(axis=1, keepdims=True)
    require((greatest > -np.inf).all(), "a row of logits has a NaN, or gives no class a chance")
    bounds = np.exp(np.where(wide == greatest, 0, wide - greatest)).cumsum(axis=1)
    unit = current_draws.get().find_generator(seed).random((len(logits), num_samples))
    rows = [np.searchsorted(row / row[-1], points, side="right") for row, points in zip(bounds, unit)]
    return np.reshape(rows, unit.shape)
