"""The instructions that the lanes of a warp run together. An array has an element or a row for each thread."""

import numpy as np

from ptx.syntax import TYPES

WARP = 32

# Where element i of a lane's fragment lies, as (row, column): the ISA's "Matrix Fragments for mma" sections.
# There g is groupID, which is lane / 4, and t is threadID_in_group, which is lane % 4.
_FRAGMENTS = {
    ("m16n8k8", 16): (
        lambda g, t, i: (g + 8 * (i >= 2), 2 * t + i % 2),
        lambda g, t, i: (2 * t + i, g),
    ),
    ("m16n8k8", 32): (
        lambda g, t, i: (g + 8 * np.isin(i, (1, 3)), t + 4 * (i >= 2)),
        lambda g, t, i: (t + 4 * i, g),
    ),
    ("m16n8k16", 16): (
        lambda g, t, i: (g + 8 * np.isin(i, (2, 3, 6, 7)), 2 * t + i % 2 + 8 * (i >= 4)),
        lambda g, t, i: (2 * t + i % 2 + 8 * (i >= 2), g),
    ),
    ("m8n8k16", 8): (
        lambda g, t, i: (g, 4 * t + i),
        lambda g, t, i: (4 * t + i, g),
    ),
    ("m16n8k32", 8): (
        lambda g, t, i: (g + 8 * (i % 8 >= 4), 4 * t + i % 4 + 16 * (i >= 8)),
        lambda g, t, i: (4 * t + i % 4 + 16 * (i >= 4), g),
    ),
}
"""Those of A and B, by the shape and the bits of an element."""


def _accumulator(g, t, i):
    return g + 8 * (i >= 2), 2 * t + i % 2


def _places(fragment, count):
    lane = np.arange(WARP)[:, None]
    return np.broadcast_arrays(*fragment(lane // 4, lane % 4, np.arange(count)))


def _matrices(words, ty, fragment):
    elements = (words & 0xFFFFE000 if ty == "tf32" else words).view(TYPES[ty])
    rows, columns = _places(fragment, elements.shape[1])
    matrices = np.full((len(words) // WARP, rows.max() + 1, columns.max() + 1), np.nan)
    matrices[:, rows, columns] = elements.reshape(-1, *rows.shape)
    return matrices


def multiply(instruction, a, b, c):
    """`mma`: the words of D = A * B + C, from those of the three."""
    _, _, shape, *layouts = instruction.modifiers[:5]
    assert layouts == ["row", "col"]
    d_type, a_type, b_type, c_type = instruction.types
    in_a, in_b = _FRAGMENTS[shape, 8 * TYPES[a_type].itemsize]
    sums = _matrices(a, a_type, in_a) @ _matrices(b, b_type, in_b) + _matrices(c, c_type, _accumulator)
    sums = sums[:, *_places(_accumulator, c.shape[1])].reshape(c.shape)
    return (sums.astype(np.int64) if d_type == "s32" else sums).astype(TYPES[d_type])


def load_matrices(instruction, rows):
    """`ldmatrix`. Lanes 8i to 8i + 7 have fetched the rows of matrix i, of which each lane gets two elements."""
    matrices = rows.view(np.uint16).reshape(-1, 4, 8, 8)[:, : len(instruction.operands[0])]
    if "trans" in instruction.modifiers:
        matrices = matrices.mT
    words = np.ascontiguousarray(matrices).view(np.uint32).reshape(len(matrices), -1, WARP)
    return words.mT.reshape(len(rows), -1)


def shuffle(instruction, a, b, c):
    """`shfl`: the value that each lane gets, and whether it came from the lane that was asked for."""
    mode, thread = instruction.modifiers[1], np.arange(len(a))
    lane, b, segment = thread % WARP, b % WARP, c >> 8 & 31
    limit = lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    in_range = source >= limit if mode == "up" else source <= limit
    return a[thread - lane + np.where(in_range, source, lane)], in_range
