// Attention in one kernel: softmax(score(queries * keys)) * values, with no score in global memory.
//
// A block takes some queries, and goes through the keys a tile at a time. For each query it keeps the greatest score so
// far, and sums of exp(score - greatest), which it scales down whenever that grows: an online softmax.
#pragma once
#include "rows.cuh"
#include "tiles.cuh"

// `Scoring` multiplies queries by keys, in one stage, and `Mixing` multiplies the softmax's weights by values.
// The `get`s give 16 bytes of a row, and values have a row for each key. Past the last key that row is zeros.
// `score(m, n / lanes, sums)` scales and masks one pack's worth of sums. Past the last key it gives minus infinity.
template <class Element, class Scoring, class Mixing, int64 Columns, int Width, class Queries, class Keys, class Values,
          class Index, int SharedPacks, class GetQuery, class GetKey, class GetValue, class Score, class Finish>
__device__ __forceinline__ void attention(uint4 (&shared)[SharedPacks], Queries query_side, Keys key_side,
                                          Values value_side, Index first_row, GetQuery get_query, GetKey get_key,
                                          GetValue get_value, Score score, Finish finish) {
  constexpr int rows = Scoring::Tile::rows, span = Scoring::Tile::columns, lanes = 16 / sizeof(Element);
  constexpr int key_size = span * Scoring::pitch, weight_size = rows * Mixing::pitch, sum_pitch = span + 4;
  // Where each part of `shared` begins. The weights take the place of the keys that they come from.
  constexpr int keys_at = rows * Scoring::pitch, values_at = keys_at + (key_size > weight_size ? key_size : weight_size);
  constexpr int sums_at = values_at + Mixing::Tile::columns * Mixing::pitch, factors_at = sums_at + rows * sum_pitch / 4;
  static_assert(factors_at + rows / 4 <= SharedPacks);
  static_assert(Scoring::threads == Mixing::threads && Mixing::Tile::packs * lanes == span);
  float* const sums = reinterpret_cast<float*>(shared + sums_at);
  float* const factors = reinterpret_cast<float*>(shared + factors_at);

  Staged<Scoring, Queries, rows> queries{query_side};
  Staged<Scoring, Keys, span> keys{key_side};
  Staged<Mixing, Values, span, Mixing::Tile::columns / lanes> values{value_side};
  queries.fetch(get_query, first_row, Index(0));
  keys.fetch(get_key, Index(0), Index(0));
  values.fetch(get_value, Index(0), Index(0));
  queries.put(shared);

  // Between the two products, a team of neighbouring threads takes each row.
  constexpr int team = Scoring::threads / rows, turns = span / lanes / team;
  const int row = threadIdx.x / team, member = threadIdx.x % team;
  const float lowest = -__uint_as_float(0x7f800000);
  float greatest = lowest, total = 0;
  Mixing mixing;
  const auto rescale = [&] { mixing.for_each_sum([&](int m, int, float& sum) { sum *= factors[m]; }); };

#pragma unroll 1
  for (Index first = 0; first < Index(key_side.rows.size); first += span) {
    keys.put(shared + keys_at);
    values.template put_transposed<Element>(shared + values_at);
    if (first + span < Index(key_side.rows.size)) {
      keys.fetch(get_key, first + span, Index(0));
      values.fetch(get_value, first + span, Index(0));
    }
    __syncthreads();
    Scoring scoring;
    scoring.multiply(shared, shared + keys_at);
    scoring.for_each_sum([&](int m, int n, float sum) { sums[m * sum_pitch + n] = sum; });
    __syncthreads();

    Pack<float, lanes> scores[turns];
    const float before = greatest;
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const int pack = turn * team + member;
      const uint4* const own = shared + sums_at + row * (sum_pitch / 4) + pack * (lanes / 4);
      Pack<uint4, lanes / 4> bits;
#pragma unroll
      for (int i = 0; i < lanes / 4; ++i) bits.lanes[i] = own[i];
      scores[turn] = score(queries.nearest(first_row + row), first / lanes + pack, bit_cast<Pack<float, lanes>>(bits));
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) greatest = op::maximum(greatest, scores[turn][lane]);
    }
    greatest = all_reduce<team, 1, float>(greatest, [](float a, float b) { return op::maximum(a, b); }, nullptr);
    // While a mask has hidden every key, the weights must be zero and not NaN.
    const float base = greatest == lowest ? 0 : greatest, factor = op::exp(before - base);
    total *= factor;
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      Pack<Element, lanes> weights;
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        const float weight = op::exp(scores[turn][lane] - base);
        total += weight;
        weights.lanes[lane] = cast<Element>(weight);
      }
      shared[keys_at + Mixing::place(row, turn * team + member)] = Mixing::prepared(bit_cast<uint4>(weights));
    }
    if (member == 0) factors[row] = factor;
    __syncthreads();
    rescale();
    mixing.multiply(shared + keys_at, shared + values_at);
    __syncthreads();
  }

  total = all_reduce<team, 1, float>(total, [](float a, float b) { return a + b; }, nullptr);
  if (member == 0) factors[row] = 1 / total;
  __syncthreads();
  rescale();
  finish_tile<Width, rows>(shared, mixing, query_side.rows, Extent<Columns>(Columns), first_row, Index(0), finish);
}
