// Tiled matrix products: sums over k of lhs[batch][m][k] * rhs[batch][n][k].
//
// A block takes one tile of the result. It moves both operands through shared memory in stages, and multiplies one
// stage while later ones are on their way.
#pragma once
#include "tiles.cuh"

// `get_lhs(m, pack)` and `get_rhs(n, pack)` say what 16 bytes of an operand are. With two `Slots` for stages they give
// those bytes, which may be computed. With three they give a Source, and two stages are always being copied.
template <class Cores, int Slots, int Width, int PassRows, class Lhs, class Rhs, class Index, int SharedPacks,
          class GetLhs, class GetRhs, class Finish>
__device__ __forceinline__ void tiled_product(uint4 (&shared)[SharedPacks], Lhs left, Rhs right, Index first_row,
                                              Index first_column, GetLhs get_lhs, GetRhs get_rhs, Finish finish) {
  using Tile = typename Cores::Tile;
  constexpr int lhs_size = Tile::rows * Cores::pitch, stage_size = lhs_size + Tile::columns * Cores::pitch;
  const Index stages = (left.packs.size + Tile::packs - 1) / Tile::packs;
  static_assert(Slots * stage_size <= SharedPacks);

  Cores cores;
  Staged<Cores, Lhs, Tile::rows> lhs{left};
  Staged<Cores, Rhs, Tile::columns> rhs{right};
  if constexpr (Slots == 2) {
    lhs.fetch(get_lhs, first_row, Index(0));
    rhs.fetch(get_rhs, first_column, Index(0));
#pragma unroll 1
    for (Index stage = 0; stage < stages; ++stage) {
      // One barrier is enough: this slot was last read two stages ago, before the barrier of the stage between.
      uint4* const slot = shared + stage % 2 * stage_size;
      lhs.put(slot);
      rhs.put(slot + lhs_size);
      if (stage + 1 < stages) {
        lhs.fetch(get_lhs, first_row, (stage + 1) * Tile::packs);
        rhs.fetch(get_rhs, first_column, (stage + 1) * Tile::packs);
      }
      __syncthreads();
      cores.multiply(slot, slot + lhs_size);
    }
  } else {
    const auto start = [&](Index stage, int slot) {
      if (stage < stages) {
        lhs.start_copies(shared + slot, get_lhs, first_row, stage * Tile::packs);
        rhs.start_copies(shared + slot + lhs_size, get_rhs, first_column, stage * Tile::packs);
      }
      group_copies();  // Even of nothing, so that the group to wait for is always the last but one.
    };
    start(0, 0);
    start(1, stage_size);
    int slot = 0, vacant = 2 * stage_size;
#pragma unroll 1
    for (Index stage = 0; stage < stages; ++stage) {
      wait_for_copies<1>();
      __syncthreads();  // Every thread's share of this stage has arrived, and none still reads the one before.
      start(stage + 2, vacant);
      cores.multiply(shared + slot, shared + slot + lhs_size);
      vacant = slot;
      slot = slot == 2 * stage_size ? 0 : slot + stage_size;
    }
  }
  finish_tile<Width, PassRows>(shared, cores, left.rows, right.rows, first_row, first_column, finish);
}
