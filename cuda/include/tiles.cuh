// What kernels that multiply tiles are made of: the cores, the way into shared memory, and the way out of it.
//
// The unit along k is a pack of 16 bytes, whatever the element type. A stage is a few packs of each row of a tile.
// A block's threads form slices that each take a share of every stage, so a small tile still fills it (split-K).
#pragma once
#include "scalars.cuh"

// A tile of `Rows` by `Columns`, in parts of `PartRows` by `PartColumns` that belong to a thread or a warp.
template <int Rows, int Columns, int PartRows, int PartColumns, int Slices, int Packs> struct Tiling {
  static constexpr int rows = Rows, columns = Columns, part_rows = PartRows, part_columns = PartColumns;
  static constexpr int down = Rows / PartRows, across = Columns / PartColumns, slices = Slices, packs = Packs;
  static_assert(Packs % 2 == 0);
};

// Each thread keeps a part in registers. Its rows and columns interleave with those of the others.
template <class Shape, class Total> struct ThreadCores {
  using Tile = Shape;
  using Sum = Total;
  using Elements = Pack<Sum, 16 / sizeof(Sum)>;
  static constexpr int threads = Tile::down * Tile::across * Tile::slices;
  static_assert(Tile::packs % Tile::slices == 0);

  // Where a pack lies in a stage. With an odd pitch, one from each of eight neighbouring rows covers all the banks.
  static constexpr int pitch = Tile::packs + 1;
  static __device__ __forceinline__ int place(int row, int k) { return row * pitch + k; }

  const int column = threadIdx.x % Tile::across, row = threadIdx.x / Tile::across % Tile::down;
  const int slice = threadIdx.x / (Tile::across * Tile::down);
  Sum sums[Tile::part_rows][Tile::part_columns] = {};

  __device__ __forceinline__ void multiply(const uint4* lhs, const uint4* rhs) {
#pragma unroll
    for (int first = 0; first < Tile::packs; first += Tile::slices) {
      Elements a[Tile::part_rows];
#pragma unroll
      for (int i = 0; i < Tile::part_rows; ++i)
        a[i] = bit_cast<Elements>(lhs[place(row + i * Tile::down, first + slice)]);
#pragma unroll
      for (int j = 0; j < Tile::part_columns; ++j) {
        const Elements b = bit_cast<Elements>(rhs[place(column + j * Tile::across, first + slice)]);
#pragma unroll
        for (int k = 0; k < int(16 / sizeof(Sum)); ++k)
#pragma unroll
          for (int i = 0; i < Tile::part_rows; ++i) sums[i][j] = op::multiply_add(a[i][k], b[k], sums[i][j]);
      }
    }
  }

  static __device__ __forceinline__ uint4 prepared(uint4 pack) { return pack; }

  template <class Visit> __device__ __forceinline__ void for_each_sum(Visit visit) {
#pragma unroll
    for (int i = 0; i < Tile::part_rows; ++i)
#pragma unroll
      for (int j = 0; j < Tile::part_columns; ++j) visit(row + i * Tile::down, column + j * Tile::across, sums[i][j]);
  }
};

// Each warp keeps a part as fragments of 16 by 8. One `mma` takes two packs, in the layout that intrinsics.cuh gives.
template <class Shape, class Total, void mma(Total (&)[4], const unsigned (&)[4], const unsigned (&)[2]), bool Tf32>
struct TensorCores {
  using Tile = Shape;
  using Sum = Total;
  static constexpr int threads = Tile::down * Tile::across * Tile::slices * 32;
  static constexpr int high = Tile::part_rows / 16, wide = Tile::part_columns / 8;
  static_assert(Tile::packs % (2 * Tile::slices) == 0 && Tile::part_rows % 16 == 0 && Tile::part_columns % 16 == 0);

  // Here eight rows cover all the banks by each having its packs in another order, which leaves room for more stages.
  static constexpr int pitch = Tile::packs;
  static __device__ __forceinline__ int place(unsigned row, int k) {
    return row * pitch + (k ^ (row % 8 / (pitch < 8 ? 8 / pitch : 1)));
  }

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int column = warp % Tile::across * Tile::part_columns, row = warp / Tile::across % Tile::down * Tile::part_rows;
  const int slice = warp / (Tile::across * Tile::down);
  Sum sums[high][wide][4] = {};

  __device__ __forceinline__ void multiply(const uint4* lhs, const uint4* rhs) {
    // Of the four 8 by 8 matrices, those of A go down and then along k, and those of two Bs along k and then down.
    lhs += row * pitch, rhs += column * pitch;
#pragma unroll
    for (int first = 0; first < Tile::packs; first += 2 * Tile::slices) {
      const int in_lhs = place(lane % 16, first + 2 * slice + lane / 16);
      const int in_rhs = place(lane / 16 * 8 + lane % 8, first + 2 * slice + lane / 8 % 2);
      unsigned a[high][4];
#pragma unroll
      for (int i = 0; i < high; ++i) load_matrices(a[i], lhs + in_lhs + 16 * i * pitch);
#pragma unroll
      for (int j = 0; j < wide; j += 2) {
        unsigned b[4];
        load_matrices(b, rhs + in_rhs + 8 * j * pitch);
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

  template <class Visit> __device__ __forceinline__ void for_each_sum(Visit visit) {
#pragma unroll
    for (int i = 0; i < high; ++i)
#pragma unroll
      for (int j = 0; j < wide; ++j)
#pragma unroll
        for (int c = 0; c < 4; ++c)
          visit(row + 16 * i + lane / 4 + c / 2 * 8, column + 8 * j + lane % 4 * 2 + c % 2, sums[i][j][c]);
  }
};

// A size, which may be known only at run time, and a number that is sure to divide it.
template <int64 Factor> struct Extent {
  int64 size;
  __device__ __forceinline__ constexpr Extent(int64 size) : size(size) {}
  // Whether a tile of `Side` elements can hang over its end, and does so at `index`.
  template <int Side, class Index> __device__ __forceinline__ bool is_past(Index index) const {
    return Factor % Side && index >= Index(size);
  }
};

// An operand has `rows` rows of `packs` packs. Neighbouring threads fetch along k, or else from neighbouring rows.
template <int64 RowFactor, int64 PackFactor, bool AlongK> struct Operand {
  Extent<RowFactor> rows;
  Extent<PackFactor> packs;
  static constexpr bool along_k = AlongK;
};

// Where a pack lies in global memory. One that does not exist is zeros, and its address means nothing.
struct Source {
  const uint4* address;
  bool exists;
};

template <class T> __device__ __forceinline__ Source source(const T* buffer, int64 offset, bool exists = true) {
  return {reinterpret_cast<const uint4*>(buffer + offset), exists};
}

// A thread's share of one stage of an operand, on its way from global to shared memory.
template <class Cores, class Side, int Rows, int Packs = Cores::Tile::packs> struct Staged {
  static constexpr int all = Rows * Packs, count = (all + Cores::threads - 1) / Cores::threads;
  const Side side;
  uint4 held[count];

  template <class Visit> __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const unsigned item = threadIdx.x + i * Cores::threads;
      if (all % Cores::threads && item >= all) break;
      if constexpr (Side::along_k) visit(held[i], int(item / Packs), int(item % Packs));
      else visit(held[i], int(item % Rows), int(item / Rows));
    }
  }

  // Past the last row it repeats that row, whose sums are dropped. Past the last pack there are zeros.
  template <class Index> __device__ __forceinline__ Index nearest(Index row) const {
    return side.rows.template is_past<Rows>(row) ? Index(side.rows.size - 1) : row;
  }
  template <class Index> __device__ __forceinline__ bool has(Index pack) const {
    return !side.packs.template is_past<Packs>(pack);
  }

  template <class Index, class Get> __device__ __forceinline__ void fetch(Get get, Index first_row, Index first_pack) {
    for_each([&](uint4& pack, int row, int k) {
      pack = uint4{};
      if (has(first_pack + k)) pack = bit_cast<uint4>(get(nearest(first_row + row), first_pack + k));
    });
  }

  __device__ __forceinline__ void put(uint4* stage) {
    for_each([&](uint4& pack, int row, int k) { stage[Cores::place(row, k)] = Cores::prepared(pack); });
  }

  // The rows that were fetched become the columns of the stage.
  template <class Element> __device__ __forceinline__ void put_transposed(uint4* stage) {
    constexpr int lanes = 16 / sizeof(Element);
    for_each([&](uint4& pack, int row, int k) {
      const auto elements = bit_cast<Pack<Element, lanes>>(Cores::prepared(pack));
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane)
        reinterpret_cast<Element*>(stage + Cores::place(k * lanes + lane, row / lanes))[row % lanes] = elements[lane];
    });
  }

  // In place of `fetch` and `put`, and through no register. Here `get` gives a Source.
  template <class Index, class Get>
  __device__ __forceinline__ void start_copies(uint4* stage, Get get, Index first_row, Index first_pack) {
    for_each([&](uint4&, int row, int k) {
      Source from = {};
      if (has(first_pack + k)) from = get(nearest(first_row + row), first_pack + k);
      start_copy(stage + Cores::place(row, k), from.address, from.exists);
    });
  }
};

// The sums of all slices meet in `shared`, `PassRows` rows at a time, and leave along the rows of the result, which
// has `rows` by `columns`. `finish(m, n / Width, sums)` takes `Width` sums of one row.
template <int Width, int PassRows, int64 RowFactor, int64 ColumnFactor, class Cores, class Index, int SharedPacks,
          class Finish>
__device__ __forceinline__ void finish_tile(uint4 (&shared)[SharedPacks], Cores& cores, Extent<RowFactor> rows,
                                            Extent<ColumnFactor> columns, Index first_row, Index first_column,
                                            Finish finish) {
  using Tile = typename Cores::Tile;
  using Sum = typename Cores::Sum;
  constexpr int sum_pitch = Tile::columns + 4;
  static_assert(Tile::slices * PassRows * sum_pitch * sizeof(Sum) <= 16 * SharedPacks);
  static_assert(ColumnFactor % Width == 0 && Tile::columns % Width == 0);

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
      if (rows.template is_past<Tile::rows>(m) || columns.template is_past<Tile::columns>(n)) continue;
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
