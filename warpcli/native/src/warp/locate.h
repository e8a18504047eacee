// Stage one: from a field's values to positions in the input. The twin of each engine's
// `Coordinates`.
#pragma once

#include "lanes.h"

namespace {

// Rounds to float16's precision in one step, by adding a number whose last bit is float16's.
ALWAYS_INLINE F64 round_to_half(F64 v) {
  const F64 binade = max(F64(I64(v) & 0x7FF0000000000000), splat<F64>(0x1p-14));
  const F64 shifter = binade * 0x1.8p42;
  return abs(v) < 65520 ? (v + shifter) - shifter : v * std::numeric_limits<double>::infinity();
}

// The kind of field that a rule starts from.
ALWAYS_INLINE int64_t kind_for(const Settings& s) {
  return s.rule == kDirect ? s.kind : s.rule == kBpu ? int64_t{kFlow} : int64_t{kGrid};
}

// Converts interleaved pairs to the rule's kind, in float64: `convert_axis` in fields/convert.py.
template <class Real, class Stored>
void convert_pairs(const Settings& s, const char* from, int count, int64_t y, int64_t x, Real* to) {
  constexpr int kStep = kLanesOf<F64>;
  F64 size, pixel, step;
  for (int i = 0; i < kStep; i += 2) {
    size[i] = s.width, pixel[i] = x + i / 2, step[i] = kStep / 2;
    size[i + 1] = s.height, pixel[i + 1] = y, step[i + 1] = 0;
  }
  const int64_t kind = s.kind, wanted = kind_for(s), rule = s.rule;
  const bool aligned = s.align_corners;
  const F64 span = aligned ? max(size - 1, splat<F64>(1)) : size;
  for (int i = 0; i < 2 * count; i += kStep, pixel += step) {
    F64 v = to_doubles(load<Vec<Stored, kStep>>(from + i * sizeof(Stored)));
    if (kind != wanted) {
      if (kind == kFlow) v += pixel;
      if (kind == kGrid) v = aligned ? (v + 1) * 0.5 * (size - 1) : ((v + 1) * size - 1) * 0.5;
      if (wanted == kFlow) v -= pixel;
      if (wanted == kGrid) v = (aligned ? v + v : v + v + 1) / span - 1;
    }
    if (rule == kMluHalf) v = round_to_half(v);
    store(to + i, convert<Vec<Real, kStep>>(v));
  }
}

constexpr int kMaxColumns = 512;

// Gives a row of the field as interleaved pairs of Real, in the rule's kind. The last pair is
// repeated to fill a vector.
template <class Real>
class FieldRows {
 public:
  explicit FieldRows(const Task& task) : task_(task) {}

  const char* read(int64_t n, int64_t y, int64_t x, int count) {
    return task_.field.item == 4 ? read_as<float>(n, y, x, count) : read_as<double>(n, y, x, count);
  }

 private:
  template <class Stored>
  const char* read_as(int64_t n, int64_t y, int64_t x, int count) {
    constexpr int kStep = kLanesOf<Vec<Real>>, kItem = sizeof(Stored);
    const Settings& s = task_.settings;
    const int64_t pitch = task_.field.stride[2], gap = task_.field.stride[3];
    const int padded = (count + kStep - 1) / kStep * kStep;
    const char* from = task_.field.at(n, y, x);
    if (pitch != 2 * kItem || gap != kItem || padded != count) {
      auto interleave = [&](int64_t pitch, int64_t gap) {
        for (int i = 0; i < count; ++i) {
          store(stored_ + 2 * i * kItem, load<Stored>(from + i * pitch));
          store(stored_ + (2 * i + 1) * kItem, load<Stored>(from + i * pitch + gap));
        }
      };
      if (pitch == kItem) interleave(kItem, gap);  // constants let the compiler vectorize
      else if (pitch == 2 * kItem && gap == kItem) std::memcpy(stored_, from, count * pitch);
      else interleave(pitch, gap);
      for (int i = count; i < padded; ++i)
        std::memcpy(stored_ + 2 * i * kItem, stored_ + 2 * (count - 1) * kItem, 2 * kItem);
      from = stored_;
    }
    // A float32 map's offsets round alike in float32 and through float64: `Locator` takes them.
    const bool as_it_is = s.kind == kind_for(s) || (s.rule == kBpu && s.kind == kMap);
    if (as_it_is && s.rule != kMluHalf && std::is_same_v<Stored, Real>) return from;
    convert_pairs<Real, Stored>(s, from, padded, task_.tile_y + y, task_.tile_x + x, converted_);
    return reinterpret_cast<const char*>(converted_);
  }

  const Task& task_;
  alignas(64) char stored_[2 * kMaxColumns * sizeof(double)];
  alignas(64) Real converted_[2 * kMaxColumns];
};

// The rules, with their common cases apart so that each loop is compiled without branches.
enum Formula { kItself, kPlusPixel, kUnnormalize, kNpuUnnormalize, kFixedPoint };

template <class F>
ALWAYS_INLINE void with_formula(const Settings& s, F f) {
  if (s.rule == kBpu) f(std::integral_constant<Formula, kFixedPoint>{});
  else if (s.rule == kNpu) f(std::integral_constant<Formula, kNpuUnnormalize>{});
  else if (kind_for(s) == kGrid) f(std::integral_constant<Formula, kUnnormalize>{});
  else if (s.kind == kFlow) f(std::integral_constant<Formula, kPlusPixel>{});
  else f(std::integral_constant<Formula, kItself>{});
}

template <class Real>
struct Locator {
  using V = Vec<Real>;
  Real unit, step, least, most;
  bool aligned, from_map;
  int64_t rounding;
  MaskOf<V> saturated = {};

  explicit Locator(const Task& task) {
    const Settings& s = task.settings;
    unit = 1 << s.shift, step = 1 / unit;
    least = s.saturate ? -32768 : -0x1p100 * unit, most = s.saturate ? 32767 : 0x1p100 * unit;
    aligned = s.align_corners, rounding = s.rounding;
    from_map = s.kind == kMap && task.field.item == sizeof(Real);
  }

  template <Formula F>
  ALWAYS_INLINE V position(V v, V pixel, Real size) {
    constexpr Real kHalf = 0.5;
    if constexpr (F == kItself) return v;
    if constexpr (F == kPlusPixel) return pixel + v;
    if constexpr (F == kUnnormalize)
      return aligned ? (v + 1) * kHalf * (size - 1) : ((v + 1) * size - 1) * kHalf;
    if constexpr (F == kNpuUnnormalize)
      return aligned ? (v + 1) * ((size - 1) * kHalf) : (v + 1) * (size * kHalf) - kHalf;
    if constexpr (F == kFixedPoint) {
      if (from_map) v -= pixel;
      // Clamping to whole numbers commutes with rounding. v - v is NaN unless v is finite.
      V d = clamp(v * unit, least, most);
      saturated |= d != v * unit;
      if (rounding != kUnrounded) d = rounding == kHalfUp ? round_half_up(d) : rint(d);
      return (pixel + (v - v)) + d * step;
    }
  }
};

}  // namespace
