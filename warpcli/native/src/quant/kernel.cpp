// The work goes tile by tile. A tile is one row of blocks, narrow enough to stay in cache between
// finding its peaks and casting it. Each of its columns has its own peak and factor, so that the
// inner loops never meet a block's edge and every block size runs at full vector width.
#include "kernel.h"

#include "../simd.h"

namespace {

using U16 = Vec<uint16_t, kLanes>;

// The float types. `Bits` is signed, and orders magnitudes as the floats do, with NaN on top.
struct Float32 {
  using Bits = int32_t;
  static F32 read(const void* from) { return load<F32>(from); }
  static void write(void* to, F32 v) { store(to, v); }
};
struct Float16 {
  using Bits = int16_t;
  static F32 read(const void* from) { return from_half(load<U16>(from)); }
  static void write(void* to, F32 v) { store(to, to_half(v)); }
};
struct Bfloat16 {
  using Bits = int16_t;
  static F32 read(const void* from) { return F32(widen(load<U16>(from)) << 16); }
  static void write(void* to, F32 v) {
    const U32 bits = U32(v), rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    store(to, convert<U16>(v == v ? rounded : splat<U32>(0x7FC0)));
  }
};

struct Tile {
  Index row, rows, column, columns;
  char* scales;
};

// Calls `work(type, tile)`, where the first argument is one of the three types above.
template <class Work>
void each_tile(const Job& job, Work work) {
  for (Index row = 0; row < job.rows; row += job.block_rows)
    for (Index column = 0; column < job.columns; column += job.tile_columns) {
      const Tile tile{row, min(job.block_rows, job.rows - row), column,
                      min(job.tile_columns, job.columns - column),
                      job.scales.data + row / job.block_rows * job.scales.stride +
                          column / job.block_columns * 4};
      if (job.type == kFloat32) work(Float32{}, tile);
      if (job.type == kFloat16) work(Float16{}, tile);
      if (job.type == kBfloat16) work(Bfloat16{}, tile);
    }
}

// Gives each column the factor `factor_of(first, end, scale)` of its block.
template <class FactorOf>
ALWAYS_INLINE void set_factors(const Job& job, const Tile& tile, FactorOf factor_of) {
  float* const factors = job.factors;
  char* scale = tile.scales;
  for (Index first = 0; first < tile.columns; first += job.block_columns, scale += 4) {
    const Index end = min(first + job.block_columns, tile.columns);
    const F32 factor = splat<F32>(factor_of(first, end, scale));
    for (Index i = first; i < end; i += kLanes) store(factors + i, factor);
  }
  for (Index i = 0; i < kStep; ++i) factors[tile.columns + i] = 1;
}

enum Writes { kNothing, kCodes, kFloats };

// Calls `step(floats, codes, factors)` on each kStep values of a tile's row. The last few go
// through copies padded with zeros, so that nothing is touched beyond the row.
template <class T, Writes writes, class Step>
ALWAYS_INLINE void each_step(const Job& job, const Tile& tile, Index row, Step step) {
  constexpr Index size = sizeof(typename T::Bits);
  char* floats = job.floats.data + (tile.row + row) * job.floats.stride + tile.column * size;
  char* codes = job.codes.data + (tile.row + row) * job.codes.stride + tile.column;
  const float* factors = job.factors;
  Index left = tile.columns;
  for (; left >= kStep; left -= kStep, floats += kStep * size, codes += kStep, factors += kStep)
    step(floats, codes, factors);
  if (!left) return;
  char last_floats[kStep * size] = {}, last_codes[kStep] = {};
  if (writes != kFloats) std::memcpy(last_floats, floats, left * size);
  if (writes != kCodes) std::memcpy(last_codes, codes, left);
  step(last_floats, last_codes, factors);
  if (writes == kFloats) std::memcpy(floats, last_floats, left * size);
  if (writes == kCodes) std::memcpy(codes, last_codes, left);
}

// Stores a block's scale, and returns what its values are divided or multiplied by.
ALWAYS_INLINE float choose_scale(float peak, const Encoding& how, char* to) {
  float scale = how.multiplies ? peak * (1 / how.top) : peak / how.top;
  const bool capped = how.min_scale > 0 && scale < __builtin_inff();
  if (capped) scale = min(scale, 1 / how.min_scale);
  store(to, scale == scale ? scale : __builtin_nanf(""));
  if (!how.multiplies) return scale;
  const float multiplier = (1 / peak) * how.top;
  return capped ? max(multiplier, how.min_scale) : multiplier;
}

template <class T>
void find_scales(const Job& job, const Tile& tile, const Encoding how) {
  using Bits = typename T::Bits;
  constexpr Bits magnitude = sizeof(Bits) == 2 ? INT16_MAX : INT32_MAX;
  Bits* __restrict const peaks = static_cast<Bits*>(job.peaks);
  const Index columns = tile.columns, size = sizeof(Bits);
  const char* const corner = job.floats.data + tile.row * job.floats.stride + tile.column * size;
  const auto at = [](const char* row, Index i) {
    return Bits(load<Bits>(row + i * size) & magnitude);
  };
  for (Index i = 0; i < columns; ++i) peaks[i] = at(corner, i);
  for (Index row = 1; row < tile.rows; ++row) {
    const char* const values = corner + row * job.floats.stride;
    for (Index i = 0; i < columns; ++i) peaks[i] = max(peaks[i], at(values, i));
  }
  set_factors(job, tile, [&](Index first, Index end, char* scale) {
    Bits peak = 0;
    for (Index i = first; i < end; ++i) peak = max(peak, peaks[i]);
    const auto lanes = splat<Vec<Bits, kLanes>>(peak);
    return choose_scale(T::read(&lanes)[0], how, scale);
  });
}

// A float's upper half, made odd if its lower half is not zero. With at most 3 mantissa bits,
// every tie of a format is an even key, so the key rounds exactly as the float does.
ALWAYS_INLINE I32 table_key(F32 v) {
  const U32 bits = U32(v);
  return I32((bits | ((bits & 0xFFFF) + 0xFFFF)) >> 16);
}

// A tie's lowest bit is clear. Setting it moves ties away from zero, and changes no other result.
ALWAYS_INLINE I32 to_int8(F32 v, int32_t ties_away) {
  const F32 clamped = min(max(v, splat<F32>(-128)), splat<F32>(127));
  return round_to_int(F32((I32(clamped) & (v == v)) | ties_away));
}

template <class T, bool by_table>
void cast_tile(const Job& job, const Tile& tile, const Encoding how) {
  constexpr Index size = sizeof(typename T::Bits);
  // The next tile is fetched from memory while this one is computed.
  const bool last = tile.column + tile.columns == job.columns;
  const uintptr_t ahead = last ? tile.rows * job.floats.stride - tile.column * size
                               : tile.columns * size;
  for (Index row = 0; row < tile.rows; ++row)
    each_step<T, kCodes>(job, tile, row, [=](const char* x, char* codes, const float* factors) {
      for (Index line = 0; line < kStep * size; line += 64)
        __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(x) + ahead + line), 0, 2);
      uint32_t keys[kStep];
      UNROLL for (Index i = 0; i < kStep; i += kLanes) {
        const F32 value = T::read(x + i * size), factor = load<F32>(factors + i);
        const F32 scaled = !by_table && how.multiplies ? value * factor : value / factor;
        store(keys + i, by_table ? table_key(scaled) : to_int8(scaled, how.ties_away));
      }
      if (by_table) {
        asm("" : "+m"(keys));  // loading the keys is quicker than extracting them from vectors
        UNROLL for (Index i = 0; i < kStep; ++i) codes[i] = char(how.table[keys[i]]);
      } else {
        for (Index i = 0; i < kStep; ++i) codes[i] = char(keys[i]);
      }
    });
}

void quantize(const Job& job, const Encoding& how) {
  each_tile(job, [&](auto type, const Tile& tile) {
    using T = decltype(type);
    find_scales<T>(job, tile, how);
    how.table ? cast_tile<T, true>(job, tile, how) : cast_tile<T, false>(job, tile, how);
  });
}

void read_scales(const Job& job, const Tile& tile) {
  set_factors(job, tile, [](Index, Index, char* scale) { return load<float>(scale); });
}

ALWAYS_INLINE F32 decode(const char* codes, const Decoding& format) {
  F32 values{};
  UNROLL for (int i = 0; i < kLanes; ++i) values[i] = format.values[uint8_t(codes[i])];
  return values;
}

void dequantize(const Job& job, const Decoding& format) {
  each_tile(job, [&](auto type, const Tile& tile) {
    using T = decltype(type);
    read_scales(job, tile);
    for (Index row = 0; row < tile.rows; ++row)
      each_step<T, kFloats>(job, tile, row, [&](char* x, const char* codes, const float* scales) {
        UNROLL for (Index i = 0; i < kStep; i += kLanes)
          T::write(x + i * sizeof(typename T::Bits),
                   decode(codes + i, format) * load<F32>(scales + i));
      });
  });
}

// In float64, where no float32's square overflows or underflows.
ALWAYS_INLINE F64 squares(F32 v) {
  const auto wide = convert<Vec<double, kLanes>>(v);
  const F64 low = load<F64>(&wide), high = load<F64>((const char*)&wide + sizeof(F64));
  return low * low + high * high;
}

template <class T>
void measure_row(const Job& job, const Tile& tile, Index row, const Decoding& format, Totals& sum) {
  F64 signal{}, noise{};
  I32 max_error{}, saturated{}, flushed{};
  each_step<T, kNothing>(job, tile, row, [&](const char* x, const char* codes, const float* scales)
                                             __attribute__((always_inline)) {
    for (Index i = 0; i < kStep; i += kLanes) {
      const F32 value = T::read(x + i * sizeof(typename T::Bits)), scale = load<F32>(scales + i);
      const F32 restored = decode(codes + i, format) * scale, error = abs(value - restored);
      signal += squares(value);
      noise += squares(error);
      max_error = max(max_error, I32(error));
      saturated -= (value < format.low * scale) | (value > format.high * scale);
      flushed -= (value != 0) & (restored == 0);
    }
  });
  for (int i = 0; i < kLanes / 2; ++i) sum.signal += signal[i], sum.noise += noise[i];
  for (int i = 0; i < kLanes; ++i) {
    sum.max_error_bits = max<int32_t>(sum.max_error_bits, max_error[i]);
    sum.saturated += saturated[i], sum.flushed += flushed[i];
  }
}

void measure(const Job& job, const Decoding& format, Totals& sum) {
  each_tile(job, [&](auto type, const Tile& tile) {
    read_scales(job, tile);
    for (Index row = 0; row < tile.rows; ++row)
      measure_row<decltype(type)>(job, tile, row, format, sum);
  });
}

}  // namespace

const Kernels WARPCLI_ISA::kKernels{quantize, dequantize, measure};
