// Tiled matrix products: sums over k of lhs[batch][m][k] * rhs[batch][n][k].
//
// The unit along k is a pack of 16 bytes, whatever the element type. A block takes one tile of the result, and moves
// both operands through shared memory in stages of a few packs, fetching the next while it multiplies the current one.
// Its threads form slices that each take a share of every stage, so a small tile still fills a block (split-K).
// The sums then meet in shared memory, from where they leave in rows, through the epilogue.
#pragma once
#include "scalars.cuh"

// A tile of `Rows` by `Columns`, in parts of `PartRows` by `PartColumns` that belong to a thread or a warp.
template <int Rows, int Columns, int PartRows, int PartColumns, int Slices, int Packs> struct Tiling {
  static constexpr int rows = Rows, columns = Columns, part_rows = PartRows, part_columns = PartColumns;
  static constexpr int down = Rows / PartRows, across = Columns / PartColumns, slices = Slices, packs = Packs;
  // With an odd pitch, one pack from each of eight neighbouring rows covers all the banks.
  static constexpr int pitch = Packs + 1;
  static_assert(Packs % 2 == 0);
};

// Each thread keeps a part in registers. Its rows and columns interleave with those of the others.
template <class Tile, class Total> struct ThreadCores {
  using Sum = Total;
  using Elements = Pack<Sum, 16 / sizeof(Sum)>;
  static constexpr int threads = Tile::down * Tile::across * Tile::slices;
  static_assert(Tile::packs % Tile::slices == 0);

  const int column = threadIdx.x % Tile::across, row = threadIdx.x / Tile::across % Tile::down;
  const int slice = threadIdx.x / (Tile::across * Tile::down);
  Sum sums[Tile::part_rows][Tile::part_columns] = {};

  __device__ __forceinline__ void multiply(const uint4* lhs, const uint4* rhs) {
#pragma unroll
    for (int first = 0; first < Tile::packs; first += Tile::slices) {
      Elements a[Tile::part_rows];
#pragma unroll
      for (int i = 0; i < Tile::part_rows; ++i)
        a[i] = bit_cast<Elements>(lhs[(row + i * Tile::down) * Tile::pitch + first + slice]);
#pragma unroll
      for (int j = 0; j < Tile::part_columns; ++j) {
        const Elements b = bit_cast<Elements>(rhs[(column + j * Tile::across) * Tile::pitch + first + slice]);
#pragma unroll
        for (int k = 0; k < int(16 / sizeof(Sum)); ++k)
#pragma unroll
          for (int i = 0; i < Tile::part_rows; ++i) sums[i][j] = op::multiply_add(a[i][k], b[k], sums[i][j]);
      }
    }
  }

  static __device__ __forceinline__ uint4 prepared(uint4 pack) { return pack; }

  template <class Visit> __device__ __forceinline__ void for_each_sum(Visit visit) const {
#pragma unroll
    for (int i = 0; i < Tile::part_rows; ++i)
#pragma unroll
      for (int j = 0; j < Tile::part_columns; ++j) visit(row + i * Tile::down, column + j * Tile::across, sums[i][j]);
  }
};

// Each warp keeps a part as fragments of 16 by 8. One `mma` takes two packs, in the layout that intrinsics.cuh gives.
template <class Tile, class Total, void mma(Total (&)[4], const unsigned (&)[4], const unsigned (&)[2]), bool Tf32>
struct TensorCores {
  using Sum = Total;
  static constexpr int threads = Tile::down * Tile::across * Tile::slices * 32;
  static constexpr int high = Tile::part_rows / 16, wide = Tile::part_columns / 8;
  static_assert(Tile::packs % (2 * Tile::slices) == 0 && Tile::part_rows % 16 == 0 && Tile::part_columns % 16 == 0);

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int column = warp % Tile::across * Tile::part_columns, row = warp / Tile::across % Tile::down * Tile::part_rows;
  const int slice = warp / (Tile::across * Tile::down);
  Sum sums[high][wide][4] = {};

  __device__ __forceinline__ void multiply(const uint4* lhs, const uint4* rhs) {
    // Of the four 8 by 8 matrices, those of A go down and then along k, and those of two Bs along k and then down.
    lhs += (row + lane % 16) * Tile::pitch + 2 * slice + lane / 16;
    rhs += (column + lane / 16 * 8 + lane % 8) * Tile::pitch + 2 * slice + lane / 8 % 2;
#pragma unroll
    for (int first = 0; first < Tile::packs; first += 2 * Tile::slices) {
      unsigned a[high][4];
#pragma unroll
      for (int i = 0; i < high; ++i) load_matrices(a[i], lhs + 16 * i * Tile::pitch + first);
#pragma unroll
      for (int j = 0; j < wide; j += 2) {
        unsigned b[4];
        load_matrices(b, rhs + 8 * j * Tile::pitch + first);
        const unsigned left[2] = {b[0], b[1]}, right[2] = {b[2], b[3]};
#pragma unroll
        for (int i = 0; i < high; ++i) {
          mma(sums[i][j], a[i], left);
          mma(sums[i][j + 1], a[i], right);
        }
      }
    }
  }

  // Rounding on the way into shared memory, and not as a pack arrives, lets the load overlap a stage's arithmetic.
  static __device__ __forceinline__ uint4 prepared(uint4 pack) {
    const auto x = bit_cast<Pack<float, 4>>(pack);
    if constexpr (Tf32) return {to_tf32(x[0]), to_tf32(x[1]), to_tf32(x[2]), to_tf32(x[3])};
    else return pack;
  }

  template <class Visit> __device__ __forceinline__ void for_each_sum(Visit visit) const {
#pragma unroll
    for (int i = 0; i < high; ++i)
#pragma unroll
      for (int j = 0; j < wide; ++j)
#pragma unroll
        for (int c = 0; c < 4; ++c)
          visit(row + 16 * i + lane / 4 + c / 2 * 8, column + 8 * j + lane % 4 * 2 + c % 2, sums[i][j][c]);
  }
};

// An operand with `Rows` rows of `Packs` packs. Neighbouring threads fetch along k, or else from neighbouring rows.
template <int64 Rows, int64 Packs, bool AlongK> struct Operand {
  static constexpr int64 rows = Rows, packs = Packs;
  static constexpr bool along_k = AlongK;
};

// A thread's share of one stage of an operand, on its way from global to shared memory.
template <class Tile, class Cores, class Side, int Rows> struct Staged {
  static constexpr int all = Rows * Tile::packs, count = (all + Cores::threads - 1) / Cores::threads;
  uint4 held[count];

  template <class Visit> __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const unsigned item = threadIdx.x + i * Cores::threads;
      if (all % Cores::threads && item >= all) break;
      if constexpr (Side::along_k) visit(held[i], int(item / Tile::packs), int(item % Tile::packs));
      else visit(held[i], int(item % Rows), int(item / Rows));
    }
  }

  // Past the last row it repeats that row, whose sums are dropped. Past the last pack there are zeros.
  template <class Index, class Fetch>
  __device__ __forceinline__ void fetch(Fetch get, Index first_row, Index first_pack) {
    for_each([&](uint4& pack, int row, int k) {
      constexpr Index last = Side::rows - 1;
      const Index at = Side::rows % Rows && first_row + row > last ? last : first_row + row;
      pack = uint4{};
      if (Side::packs % Tile::packs == 0 || first_pack + k < Index(Side::packs))
        pack = bit_cast<uint4>(get(at, first_pack + k));
    });
  }

  __device__ __forceinline__ void put(uint4* stage) {
    for_each([&](uint4& pack, int row, int k) { stage[row * Tile::pitch + k] = Cores::prepared(pack); });
  }
};

// `get_lhs(m, pack)` and `get_rhs(n, pack)` give 16 bytes. `finish(m, n / Width, sums)` takes `Width` sums of one row.
// `shared` holds two stages, and later the sums of all slices for `PassRows` rows at a time.
template <class Tile, class Cores, class Lhs, class Rhs, int Width, int PassRows, class Index, int SharedPacks,
          class GetLhs, class GetRhs, class Finish>
__device__ __forceinline__ void tiled_product(uint4 (&shared)[SharedPacks], Index first_row, Index first_column,
                                              GetLhs get_lhs, GetRhs get_rhs, Finish finish) {
  using Sum = typename Cores::Sum;
  constexpr int stage_size = (Tile::rows + Tile::columns) * Tile::pitch, sum_pitch = Tile::columns + 4;
  constexpr Index stages = (Lhs::packs + Tile::packs - 1) / Tile::packs;
  static_assert(2 * stage_size <= SharedPacks && Tile::slices * PassRows * sum_pitch * sizeof(Sum) <= 16 * SharedPacks);
  static_assert(Lhs::packs == Rhs::packs && Rhs::rows % Width == 0 && Tile::columns % Width == 0);

  Cores cores;
  Staged<Tile, Cores, Lhs, Tile::rows> lhs;
  Staged<Tile, Cores, Rhs, Tile::columns> rhs;
  lhs.fetch(get_lhs, first_row, Index(0));
  rhs.fetch(get_rhs, first_column, Index(0));
#pragma unroll 1
  for (Index stage = 0; stage < stages; ++stage) {
    // One barrier is enough: this half was last read two stages ago, before the barrier of the stage between.
    uint4* const lhs_stage = shared + stage % 2 * stage_size;
    uint4* const rhs_stage = lhs_stage + Tile::rows * Tile::pitch;
    lhs.put(lhs_stage);
    rhs.put(rhs_stage);
    if (stage + 1 < stages) {
      lhs.fetch(get_lhs, first_row, (stage + 1) * Tile::packs);
      rhs.fetch(get_rhs, first_column, (stage + 1) * Tile::packs);
    }
    __syncthreads();
    cores.multiply(lhs_stage, rhs_stage);
  }

  Sum* const sums = reinterpret_cast<Sum*>(shared);
#pragma unroll 1
  for (int top = 0; top < Tile::rows; top += PassRows) {
    __syncthreads();
    cores.for_each_sum([&](int row, int column, Sum sum) {
      if (unsigned(row - top) < PassRows) sums[(cores.slice * PassRows + row - top) * sum_pitch + column] = sum;
    });
    __syncthreads();
    constexpr int items = PassRows * Tile::columns / Width;
#pragma unroll 2
    for (int first = 0; first < items; first += Cores::threads) {
      const unsigned item = first + threadIdx.x;
      if (items % Cores::threads && item >= items) break;
      const int row = item / (Tile::columns / Width), column = item % (Tile::columns / Width) * Width;
      const Index m = first_row + top + row, n = first_column + column;
      if ((Lhs::rows % Tile::rows && m >= Index(Lhs::rows)) || (Rhs::rows % Tile::columns && n >= Index(Rhs::rows)))
        continue;
      Pack<Sum, Width> total = {};
#pragma unroll
      for (int slice = 0; slice < Tile::slices; ++slice)
#pragma unroll
        for (int lane = 0; lane < Width; ++lane)
          total.lanes[lane] = op::add(total[lane], sums[(slice * PassRows + row) * sum_pitch + column + lane]);
      finish(m, n / Width, total);
    }
  }
}
