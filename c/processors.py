"""What the schedules know of the processors that C is generated for."""

from collections.abc import Collection
from typing import Literal, NamedTuple


class Processor(NamedTuple):
    helpers: tuple[str, ...] = ()
    """Its files in `helpers/`. An earlier one's function wins."""
    tile: tuple[int, int] = (2, 4)
    """The rows and the columns of sums that its registers hold. With vectors, the columns are whole vectors."""
    float_tile: tuple[int, int] = (2, 4)
    lanes: int = 1
    """The 32-bit elements of a vector."""
    dot: Literal["", "dsp", "helium", "pairs", "signed", "mixed"] = ""
    """How it multiplies bytes. A host takes pairs of int16s, four int8s, or four uint8s with four int8s."""
    is_host: bool = False
    """Whether it has caches, threads, vectors of floats and 64-bit registers."""


CORES = {
    "c": Processor(),
    "cortex-m0": Processor(tile=(2, 2), float_tile=(2, 2)),
    "cortex-m4": Processor(("dsp.h",), (2, 2), (4, 4), dot="dsp"),
    "cortex-m55": Processor(("helium.h", "vectors.h", "dsp.h"), (2, 2), (4, 4), 4, "helium"),
    "rv32": Processor(tile=(4, 4), float_tile=(2, 2)),
}
"""The targets of stand-alone C."""


def describe_host(macros: Collection[str]) -> Processor:
    """The processor for which a compiler defines these macros."""

    def has(*features: str) -> bool:
        return all(f"__{feature}__" in macros for feature in features)

    if has("AVX512F", "AVX512BW", "AVX512VL", "AVX512DQ", "FMA"):
        files, tile, lanes = ("vnni.h",) * has("AVX512VNNI") + ("avx512.h", "avx2.h"), (6, 4), 16
    elif has("AVX2", "FMA"):
        files, tile, lanes = ("avx_vnni.h",) * has("AVXVNNI") + ("avx2.h",), (6, 2), 8
    elif has("aarch64"):
        files, tile, lanes = ("neon.h",), (6, 4), 4
    else:
        files, tile, lanes = (), (4, 2), 4
    dot: Literal["pairs", "signed", "mixed"] = (
        "signed" if "__ARM_FEATURE_DOTPROD" in macros and has("aarch64") else "pairs"
    )
    return Processor((*files, "vectors.h"), tile, tile, lanes, "mixed" if "vnni" in "".join(files) else dot, True)
