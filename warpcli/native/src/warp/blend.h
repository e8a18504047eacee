// Stage three: from taps to values, for up to four neighbouring channels of a row of groups. The
// twin of engines/model.py.
#pragma once

#include "taps.h"

namespace {

// A row of groups, and the channels to take from the source for them.
template <class Real, int K>
struct Row {
  const Task* task;
  const Shape* shapes;
  const Group<Real, K>* groups;
  const Edge<Real, K>* edges;
  int count;  // of groups
  int64_t n, channel;
  const char* source;  // at that image and channel
  Real fill[4], blank[4], stand_in[4];
};

// Processors differ in the NaN that they make.
template <class V>
ALWAYS_INLINE V one_nan(V v) {
  return v == v ? v : splat<V>(std::numeric_limits<LaneOf<V>>::quiet_NaN());
}

// `line(j)` gives a function of (i, c): channel c of the tap in row j and column i.
template <int C, bool Pairwise, class Real, int K, class Line>
ALWAYS_INLINE void combine(const Group<Real, K>& group, Line line, Vec<Real>* sum) {
  const Vec<Real>* w = group.weight;
  if constexpr (K == 4) {
    UNROLL for (int j = 0; j < 4; ++j) {
      const auto tap = line(j);
      UNROLL for (int c = 0; c < C; ++c) {
        const auto along = tap(0, c) * w[0] + tap(1, c) * w[1] + tap(2, c) * w[2] + tap(3, c) * w[3];
        sum[c] = j ? sum[c] + along * w[4 + j] : along * w[4];
      }
    }
  } else if constexpr (Pairwise) {
    const auto north = line(0), south = line(1);
    UNROLL for (int c = 0; c < C; ++c)
      sum[c] = (north(0, c) * w[0] + south(0, c) * w[2]) + (north(1, c) * w[1] + south(1, c) * w[3]);
  } else {
    const auto north = line(0);
    UNROLL for (int c = 0; c < C; ++c) sum[c] = north(0, c) * w[0] + north(1, c) * w[1];
    const auto south = line(1);
    UNROLL for (int c = 0; c < C; ++c) sum[c] = sum[c] + south(0, c) * w[2] + south(1, c) * w[3];
  }
}

// The sequential sum starts at +0. Adding it last does the same: -0 becomes +0.
template <bool Pairwise, int K, class V>
ALWAYS_INLINE V from_zero(V sum) {
  return K == 2 && !Pairwise ? sum + 0 : sum;
}

template <int C, class Real, int K>
ALWAYS_INLINE void weigh_by_alpha(const Group<Real, K>& group, const Vec<Real> (*taps)[C], Vec<Real>* sum) {
  const Vec<Real> alpha = sum[C - 1];
  Vec<Real> colour[C] = {};
  for (int tap = 0; tap < K * K; ++tap) {
    const auto share = (taps[tap][C - 1] * group.tap_weight(tap / K, tap % K)) / alpha;
    UNROLL for (int c = 0; c < C - 1; ++c) colour[c] += taps[tap][c] * share;
  }
  UNROLL for (int c = 0; c < C - 1; ++c) sum[c] = alpha > 0 ? colour[c] : sum[c];
}

template <class T>
ALWAYS_INLINE auto scalar_value(const char* from) {
  if constexpr (std::is_same_v<T, Half>) return from_half(splat<Vec<uint16_t, kLanes>>(load<uint16_t>(from)))[0];
  else return load<T>(from);
}

// What the NPU reads for a channel of a pixel. It may run on into the next row, or the next image.
template <class T>
float stray_value(const Task& task, int64_t n, int64_t y, int64_t x, int64_t c) {
  const View& source = task.source;
  const int64_t width = task.settings.width, channels = source.shape[3];
  for (c += stray_distance(y, x, width, channels); c < 0; c += channels) --x;
  for (; c >= channels; c -= channels) ++x;
  for (; x < 0; x += width) --y;
  for (; x >= width; x -= width) ++y;
  if (y >= task.settings.height) {
    const int64_t element = ((y - task.settings.height) * width + x) * channels + c;
    const int64_t next = source.shape[0] > 1 ? n + 1 : 1;
    return load<float>(task.heads.at(next, 0, 0, min(element, task.heads.shape[3] - 1)));
  }
  y = min(max<int64_t>(y - task.source_y, 0), source.shape[1] - 1);
  x = min(max<int64_t>(x - task.source_x, 0), source.shape[2] - 1);
  return scalar_value<T>(source.at(n, y, x, c));
}

// Reads one tap of a group that plain loads cannot serve.
template <class T, int C, class Real, int K>
__attribute__((noinline)) void read_carefully(const Row<Real, K>& row, int g, int tap, Vec<Real>* values) {
  const Edge<Real, K>& edge = row.edges[g];
  for (int c = 0; c < C; ++c) values[c] = Vec<Real>{};
  for (int lane = 0; lane < kLanesOf<Vec<Real>>; ++lane) {
    if (!edge.inside[tap][lane]) continue;
    const int64_t y = edge.y[tap / K][lane], x = edge.x[tap % K][lane];
    for (int c = 0; c < C; ++c) {
      if (row.shapes[g] == kStray) values[c][lane] = stray_value<T>(*row.task, row.n, y, x, row.channel + c);
      else values[c][lane] = scalar_value<T>(row.source + edge.offset[tap][lane] + c * sizeof(T));
    }
  }
}

// Any group, a tap at a time.
template <class T, int C, bool Pairwise, class Real, int K>
ALWAYS_INLINE void blend_taps(const Row<Real, K>& row, int g, Vec<Real>* sum) {
  using V = Vec<Real>;
  const Settings& s = row.task->settings;
  const int64_t* stride = row.task->source.stride;
  const Shape shape = row.shapes[g];
  const Group<Real, K>& group = row.groups[g];
  const Edge<Real, K>& edge = row.edges[g];
  const MaskOf<V> always = s.reads_origin ? ~MaskOf<V>{} : MaskOf<V>{};
  V taps[K * K][C];
  _Pragma("GCC unroll 4") for (int tap = 0; tap < K * K; ++tap) {
    const int j = tap / K, i = tap % K, before = K == 4;
    if (shape > kEdge) {
      read_carefully<T, C>(row, g, tap, taps[tap]);
    } else {
      const int64_t step = shape == kInside ? (j - before) * stride[1] + (i - before) * stride[2] : 0;
      const Run<Real, T, C> run(row.source + step, shape == kInside ? group.origin : edge.offset[tap]);
      UNROLL for (int c = 0; c < C; ++c) taps[tap][c] = run[c];
    }
    if (shape == kInside) continue;
    const auto stands = always | (group.tap_weight(j, i) != 0);
    UNROLL for (int c = 0; c < C; ++c)
      taps[tap][c] = select(edge.inside[tap], taps[tap][c], keep(stands, splat<V>(row.stand_in[c])));
  }
  combine<C, Pairwise>(group, [&](int j) { return [&, j](int i, int c) { return taps[K * j + i][c]; }; }, sum);
  UNROLL for (int c = 0; c < C; ++c) sum[c] = from_zero<Pairwise, K>(sum[c]);
  if constexpr (C % 2 == 0) {
    if (s.premultiply) weigh_by_alpha<C>(group, taps, sum);
  }
}

template <class T, int C, bool Pairwise, class Real, int K>
__attribute__((noinline)) void blend_general(const Row<Real, K>& row, int g, char* to, int64_t pitch) {
  using V = Vec<Real>;
  V sum[C] = {};
  if (row.shapes[g] != kBlank) blend_taps<T, C, Pairwise>(row, g, sum);
  UNROLL for (int c = 0; c < C; ++c) {
    if (row.shapes[g] != kInside) {
      const Edge<Real, K>& edge = row.edges[g];
      const V untouched = select(edge.has_source, splat<V>(row.blank[c]), splat<V>(row.fill[c]));
      sum[c] = select(edge.touches, sum[c], untouched);
    }
    store(to + c * pitch, one_nan(sum[c]));
  }
}

// Writes C planes of Real, `pitch` bytes apart. `Packed`: a row's taps are one run in memory.
template <class T, int C, bool Pairwise, bool Packed, class Real, int K>
void blend_row(const Row<Real, K>& row, char* to, int64_t pitch) {
  using V = Vec<Real>;
  const int64_t y_stride = row.task->source.stride[1], x_stride = row.task->source.stride[2];
  const int64_t before = K == 4 ? y_stride + x_stride : 0;
  const char* source = row.source;
  const Shape* shapes = row.shapes;
  const Group<Real, K>* groups = row.groups;
  const bool premultiply = C % 2 == 0 && row.task->settings.premultiply;
  for (int g = 0, count = row.count; g < count; ++g, to += sizeof(V)) {
    if (__builtin_expect(shapes[g] != kInside || premultiply, 0)) {
      blend_general<T, C, Pairwise>(row, g, to, pitch);
      continue;
    }
    const Offset* at = groups[g].origin;
    auto line = [&](int j) __attribute__((always_inline)) {
      const char* start = source + (j * y_stride - before);
      if constexpr (Packed) {
        return [run = Run<Real, T, K * C>(start, at)](int i, int c) __attribute__((always_inline)) { return run[i * C + c]; };
      } else {
        return [=](int i, int c) __attribute__((always_inline)) { return Run<Real, T, C>(start + i * x_stride, at)[c]; };
      }
    };
    V sum[C];
    combine<C, Pairwise>(groups[g], line, sum);
    UNROLL for (int c = 0; c < C; ++c) {
      if constexpr (!std::is_unsigned_v<T>) sum[c] = from_zero<Pairwise, K>(sum[c]);
      if constexpr (!std::is_integral_v<T>) sum[c] = one_nan(sum[c]);
      store(to + c * pitch, sum[c]);
    }
  }
}

// Nearest copies `Bytes` bytes for each pixel, or `bytes` if that is 0.
template <int Bytes, class Real>
void copy_row(const Row<Real, 1>& row, int pixels, int64_t bytes, char* to, int64_t pitch) {
  constexpr int kN = kLanesOf<Vec<Real>>;
  const char* source = row.source;
  const char* fill = row.task->fill + row.channel * row.task->out.item;
  const char* outside = row.task->outside + row.channel * row.task->out.item;
  if (Bytes) bytes = Bytes;
  for (int g = 0; g < row.count; ++g, pixels -= kN, to += kN * pitch) {
    const Shape shape = row.shapes[g];
    const Offset* origin = row.groups[g].origin;
    if (shape == kInside && pixels >= kN) {
      UNROLL for (int i = 0; i < kN; ++i) std::memcpy(to + i * pitch, source + origin[i], bytes);
      continue;
    }
    const Edge<Real, 1>& edge = row.edges[g];
    for (int i = 0; i < min(kN, pixels); ++i) {
      const char* from = shape == kInside    ? source + origin[i]
                         : edge.touches[i]    ? source + edge.offset[0][i]
                         : edge.has_source[i] ? outside
                                              : fill;
      std::memcpy(to + i * pitch, from, bytes);
    }
  }
}

}  // namespace
