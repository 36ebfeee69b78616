"""TVM's splittable generator, bit for bit.

A key has ten words: four of secret, two of path (a bit for each split so far), two of counter, and two that mark the
next free bit of the path. The cipher is TVM's variant of Threefry-4x64-20, whose numbers are not Random123's: it adds
twice in each mix, and leaves out the last key injection.
"""

import math

import numpy as np

from relay.interp.kernel import kernel
from relay.ir.attrs import Ints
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
