// Values on their way into a device's type, and results on their way out. The twin of each
// engine's `Values`.
#pragma once

#include "lanes.h"

namespace {

// Stage four: writes `pixels` pixels, `stride` bytes apart, from C planes `pitch` bytes apart.
template <class Real, class T, int C, Finish F>
void write_row(const char* planes, int64_t pitch, int pixels, float scale, char* to, int64_t stride) {
  using V = Vec<Real>;
  constexpr int kN = kLanesOf<V>, kBytes = C * sizeof(T);
  constexpr int kSpare = kBytes % 3 ? 0 : (kOverrun + kBytes - 1) / kBytes;
  auto write = [&](int first, char* place) __attribute__((always_inline)) {
    V channels[C];
    UNROLL for (int c = 0; c < C; ++c) {
      channels[c] = load<V>(planes + c * pitch + first * sizeof(Real));
      if constexpr (F == kToHalf) channels[c] = from_half(to_half(channels[c]));
      if constexpr (F == kToLevels) channels[c] = floor(channels[c] + 0.5f) * scale;
    }
    scatter<T, C>(place, channels);
  };
  int done = 0;
  if (stride == kBytes) {
    for (; done + kN + kSpare <= pixels; done += kN) write(done, to + done * kBytes);
  }
  for (; done < pixels; done += kN) {
    char packed[kN * kBytes + kOverrun];
    write(done, packed);
    if (stride == kBytes && done + kN <= pixels) {
      std::memcpy(to + done * kBytes, packed, kN * kBytes);
      continue;
    }
    for (int i = 0; i < min(kN, pixels - done); ++i)
      std::memcpy(to + (done + i) * stride, packed + i * kBytes, kBytes);
  }
}

// Calls `f` with each vector of a contiguous run, and its place. The last is padded with zeros.
template <class T, class F>
ALWAYS_INLINE void each_vector(const char* values, int64_t count, F f) {
  auto read = [](const char* from) {
    if constexpr (std::is_same_v<T, Half>) return from_half(load<Vec<uint16_t, kLanes>>(from));
    else if constexpr (std::is_same_v<T, float>) return load<F32>(from);
    else return convert<F32>(convert<I32>(load<Vec<T, kLanes>>(from)));
  };
  int64_t i = 0;
  _Pragma("GCC unroll 2") for (; i + kLanes <= count; i += kLanes) f(read(values + i * sizeof(T)), i, kLanes);
  if (i == count) return;
  char rest[kLanes * sizeof(T)] = {};
  std::memcpy(rest, values + i * sizeof(T), (count - i) * sizeof(T));
  f(read(rest), i, count - i);
}

Survey survey(Type type, const char* values, int64_t total) {
  return with_narrow_type(type, [&](auto value) {
    // Magnitudes order as their bits do, with Inf and NaN last. Most inputs have neither.
    I32 top = {};
    Survey found = {};
    auto largest = [&] {
      for (int i = 1; i < kLanes; ++i) top[0] = max<int32_t>(top[0], top[i]);
      return F32(top)[0];
    };
    each_vector<decltype(value)>(values, total, [&](F32 v, int64_t, int) { top = max(top, I32(abs(v))); });
    if (!all(is_finite(F32(top)))) {
      top = I32{};
      each_vector<decltype(value)>(values, total, [&](F32 v, int64_t, int) {
        top = max(top, I32(keep(is_finite(v), abs(v))));
        found.non_finite += count(~is_finite(v));
      });
    }
    found.largest = largest();
    return found;
  });
}

void encode(Type type, const char* values, int64_t total, char* out, float scale, Rounding rounding) {
  with_narrow_type(type, [=](auto value) {
    using T = decltype(value);
    if (scale == 0) {
      return each_vector<T>(values, total, [=](F32 v, int64_t i, int lanes) {
        const auto half = to_half(v);
        std::memcpy(out + 2 * i, &half, 2 * lanes);
      });
    }
    each_vector<T>(values, total, [=](F32 v, int64_t i, int lanes) {
      F32 level = v / scale;
      if (rounding == kHalfUp) level = round_half_up(level);
      if (lanes == kLanes) return scatter<int8_t, 1>(out + i, &level);
      char rest[kLanes];
      scatter<int8_t, 1>(rest, &level);
      std::memcpy(out + i, rest, lanes);
    });
  });
}

}  // namespace
