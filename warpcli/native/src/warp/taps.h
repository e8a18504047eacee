// Stage two: from positions to offsets and weights, for one vector of pixels at a time. The twin
// of engines/taps.py. K is the number of taps along an axis.
#pragma once

#include "lanes.h"

namespace {

enum Shape : uint8_t {
  kInside,   // every tap is inside: `origin` says all
  kBlank,    // no tap is inside
  kEdge,     // each tap has its own offset and mask
  kLastEdge, // and some lie so near the buffer's end that only their own bytes may be read
  kStray,    // and their addresses are summed in float32
};

template <class Real, int K>
struct Group {
  using V = Vec<Real>;
  Offset origin[kLanesOf<V>];
  V weight[K == 4 ? 8 : K * K];  // nw, ne, sw and se; or four along x and then four along y

  ALWAYS_INLINE V tap_weight(int j, int i) const {
    return K == 4 ? weight[i] * weight[4 + j] : weight[K * j + i];
  }
};

template <class Real, int K>
struct Edge {
  using V = Vec<Real>;
  MaskOf<V> has_source, touches, inside[K * K];
  Offset offset[K * K][kLanesOf<V>];
  V x[K], y[K];
};

template <class V>
ALWAYS_INLINE V exact_remainder(V v, LaneOf<V> span) {  // fmod, for v >= 0
  const V near = v < span ? v : v - span;
  if (!any(near >= span)) return near;
  for (int i = 0; i < kLanesOf<V>; ++i) v[i] = __builtin_fmod(v[i], span);
  return v;
}

template <class V>
ALWAYS_INLINE V reflect(V position, LaneOf<V> size, bool aligned) {
  const LaneOf<V> low = aligned ? 0 : -0.5, span = aligned ? size - 1 : size;
  if (span == 0) return V{};
  const V distance = abs(position - low);
  if (all(distance < span)) return distance + low;
  const V extra = exact_remainder(distance, span), flips = floor(distance / span);
  return (floor(flips * 0.5f) * 2 != flips ? span - extra : extra) + low;
}

template <class V>
ALWAYS_INLINE V pad(V position, LaneOf<V> size, const Settings& s) {
  if (s.padding == kReflection) position = reflect(position, size, s.align_corners);
  return s.padding == kBorder || s.padding == kReflection ? clamp(position, 0, size - 1) : position;
}

template <class V>
ALWAYS_INLINE V wrap(V place, LaneOf<V> size) {
  const V rest = exact_remainder(abs(place), size);
  return (place < 0) & (rest != 0) ? size - rest : rest;
}

template <class V>
ALWAYS_INLINE void cubic_weights(V t, V* weights) {
  constexpr LaneOf<V> a = -0.75;
  auto near = [](V d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
  auto far = [](V d) { return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a; };
  weights[0] = far(t + 1), weights[1] = near(t);
  weights[2] = near(1 - t), weights[3] = far((1 - t) + 1);
}

// Where the NPU's read of a pixel starts, less where it should.
ALWAYS_INLINE int64_t stray_distance(float y, float x, int64_t width, int64_t channels) {
  const float offset = x * float(channels) + y * float(width * channels);
  return int64_t(offset) - (int64_t(y) * width + int64_t(x)) * channels;
}

template <class Real, int K>
class Tapper {
 public:
  using V = Vec<Real>;
  using M = MaskOf<V>;
  static constexpr int kN = kLanesOf<V>, kBefore = K == 4, kAfter = K / 2;

  // `overruns`: reading a pixel may touch the kOverrun bytes after it.
  Tapper(const Task& task, bool overruns)
      : s_(task.settings), width_(s_.width), height_(s_.height), channels_(task.source.shape[3]) {
    const int64_t rows = task.source.shape[1], columns = task.source.shape[2];
    y_stride_ = task.source.stride[1], x_stride_ = task.source.stride[2];
    top_ = task.source_y, bottom_ = task.source_y + rows - 1;
    left_ = task.source_x, right_ = task.source_x + columns - 1;
    start_ = Unsigned(task.source_y) * y_stride_ + Unsigned(task.source_x) * x_stride_;
    x_from_ = left_ + kBefore, x_to_ = right_ + 1 - kAfter;
    y_from_ = top_ + kBefore, y_to_ = min<Real>(bottom_ + 1, s_.exact_rows) - kAfter;
    last_safe_ = std::numeric_limits<Offset>::max();
    if (overruns) {  // the row that lies last in memory takes the careful way
      if (y_stride_ >= kOverrun) y_to_ -= 1;
      else y_from_ = y_stride_ <= -kOverrun ? y_from_ + 1 : y_to_;
      last_safe_ = max<Offset>(0, (rows - 1) * y_stride_) + max<Offset>(0, (columns - 1) * x_stride_) - kOverrun;
    }
    shifted_by_reflection_ = K < 4 && s_.padding == kReflection && !s_.align_corners;
  }

  // The common case, where no padding can matter. NaN fails each comparison.
  ALWAYS_INLINE bool all_inside(V x, V y, Group<Real, K>& group) const {
    constexpr Real kHalf = 0.5;
    if (shifted_by_reflection_) x = (x + kHalf) - kHalf, y = (y + kHalf) - kHalf;
    const V x0 = first_place(x), y0 = first_place(y);
    if (!all((x0 >= x_from_) & (x0 < x_to_) & (y0 >= y_from_) & (y0 < y_to_))) return false;
    store(group.origin, offsets(y0, x0));
    weigh(x, y, x0, y0, group);
    return true;
  }

  // Any case. `real` marks the lanes that are pixels of the tile.
  Shape general(V x, V y, M real, Group<Real, K>& group, Edge<Real, K>& edge, Counts& counts) const {
    const M finite = is_finite(x) & is_finite(y);
    counts.non_finite += count(real & ~finite);
    const bool guarded = s_.rule == kNpu;
    edge.has_source = guarded && !s_.sparse ? ~M{} : finite;
    x = keep(edge.has_source, x), y = keep(edge.has_source, y);
    if (K < 4) x = pad(x, width_, s_), y = pad(y, height_, s_);
    if (guarded) x = abs(x) <= 0x1p31f ? x : -100, y = abs(y) <= 0x1p31f ? y : -100;

    const V x0 = first_place(x), y0 = first_place(y);
    M x_inside[K], y_inside[K];
    edge.touches = edge.has_source & places(x0, width_, edge.x, x_inside) & places(y0, height_, edge.y, y_inside);
    if (s_.reads_origin)
      counts.leaked += count(real & edge.has_source & ~(x_inside[0] & x_inside[K - 1] & y_inside[0] & y_inside[K - 1]));
    if (!any(edge.touches)) return kBlank;

    weigh(x, y, x0, y0, group);
    bool last = false;
    UNROLL for (int j = 0; j < K; ++j) {
      UNROLL for (int i = 0; i < K; ++i) {
        const M inside = edge.inside[K * j + i] = x_inside[i] & y_inside[j] & edge.has_source;
        // Clamping to the window keeps every read in the buffer, whatever the caller passed.
        const auto at = offsets(clamp(edge.y[j], top_, bottom_), clamp(edge.x[i], left_, right_));
        store(edge.offset[K * j + i], at);
        last |= any(convert<M>(at > last_safe_));
        if (K == 2 && s_.reads_origin) group.weight[K * j + i] = keep(inside, group.weight[K * j + i]);
      }
    }
    if (K == 2 && s_.exact_rows < s_.height && any(edge.touches & (edge.y[K - 1] >= Real(s_.exact_rows)))) {
      if (const int strayed = count_strays(edge, real)) return counts.strayed += strayed, kStray;
    }
    return last ? kLastEdge : kEdge;
  }

 private:
  using Unsigned = std::make_unsigned_t<Offset>;

  static ALWAYS_INLINE V first_place(V position) { return K == 1 ? rint(position) : floor(position); }

  // Of whole positions inside the window. The sum may wrap round on its way.
  ALWAYS_INLINE Vec<Offset, kN> offsets(V y, V x) const {
    auto whole = [](V v) { return convert<Vec<Unsigned, kN>>(convert<Vec<int32_t, kN>>(v)); };
    return Vec<Offset, kN>(whole(y) * Unsigned(y_stride_) + whole(x) * Unsigned(x_stride_) - start_);
  }

  static ALWAYS_INLINE void weigh(V x, V y, V x0, V y0, Group<Real, K>& group) {
    if constexpr (K == 2) {
      const V west = (x0 + 1) - x, east = x - x0, north = (y0 + 1) - y, south = y - y0;
      group.weight[0] = west * north, group.weight[1] = east * north;
      group.weight[2] = west * south, group.weight[3] = east * south;
    } else if constexpr (K == 4) {
      cubic_weights(x - x0, group.weight), cubic_weights(y - y0, group.weight + 4);
    }
  }

  // One axis's taps. Gives the lanes that have any inside.
  ALWAYS_INLINE M places(V first, Real size, V* place, M* inside) const {
    M touches = {};
    UNROLL for (int i = 0; i < K; ++i) {
      place[i] = first + Real(i - kBefore);
      if (K == 4) place[i] = pad(place[i], size, s_);
      if (s_.padding == kWrap) place[i] = wrap(place[i], size);
      touches |= inside[i] = (place[i] >= 0) & (place[i] < size);
    }
    return touches;
  }

  int count_strays(const Edge<Real, K>& edge, M real) const {
    int strayed = 0;
    for (int lane = 0; lane < kN && real[lane]; ++lane) {
      bool astray = false;
      for (int tap = 0; tap < K * K && !astray; ++tap)
        astray = edge.inside[tap][lane] &&
                 stray_distance(edge.y[tap / K][lane], edge.x[tap % K][lane], s_.width, channels_);
      strayed += astray;
    }
    return strayed;
  }

  const Settings& s_;
  Real width_, height_, top_, bottom_, left_, right_, x_from_, x_to_, y_from_, y_to_;
  int64_t channels_;
  Offset y_stride_, x_stride_, last_safe_;
  Unsigned start_;
  bool shifted_by_reflection_;
};

}  // namespace
