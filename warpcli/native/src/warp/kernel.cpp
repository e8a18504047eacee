// The warp, compiled once for each instruction set. The output is cut into strips that stay in the
// cache. A strip's taps are worked out once, and then serve all its channels.
#include <cstdlib>

#include "blend.h"
#include "locate.h"
#include "values.h"

namespace {

// Calls `f` with the constant `value`, which is one of those listed or else taken as the last.
template <int First, int... Rest, class F>
ALWAYS_INLINE auto with_constant(int64_t value, F f) {
  if constexpr (sizeof...(Rest) > 0) {
    if (value != First) return with_constant<Rest...>(value, f);
  }
  return f(std::integral_constant<int, First>{});
}

// The functions that take some neighbouring channels of a row from taps to the output.
template <class Real, int K>
struct Route {
  void (*blend)(const Row<Real, K>&, char*, int64_t);
  void (*write)(const char*, int64_t, int, float, char*, int64_t);
};

template <int K>
Route<float, K> route(float, const Task& task, int channels) {
  const Settings& s = task.settings;
  const bool packed = task.source.stride[2] == channels * task.source.item;
  return with_constant<1, 2, 3, 4>(channels, [&](auto c) {
    constexpr int C = decltype(c)::value;
    const auto blend = with_narrow_type(s.source_type, [&](auto value) {
      using T = decltype(value);
      constexpr bool kPairs = K == 2;
      if (s.pairwise) return packed ? blend_row<T, C, kPairs, true, float, K> : blend_row<T, C, kPairs, false, float, K>;
      return packed ? blend_row<T, C, false, true, float, K> : blend_row<T, C, false, false, float, K>;
    });
    const auto write = with_narrow_type(s.out_type, [&](auto value) {
      return with_constant<kToHalf, kToLevels, kAsItIs>(s.finish, [](auto finish) {
        return write_row<float, decltype(value), C, Finish(decltype(finish)::value)>;
      });
    });
    return Route<float, K>{blend, write};
  });
}

template <int K>
Route<double, K> route(double, const Task& task, int) {
  const Settings& s = task.settings;
  return {with_wide_type(s.source_type, [](auto v) { return blend_row<decltype(v), 1, false, false, double, K>; }),
          with_wide_type(s.out_type, [](auto v) { return write_row<double, decltype(v), 1, kAsItIs>; })};
}

template <class Real, int K>
class Warp {
 public:
  using V = Vec<Real>;
  static constexpr int kN = kLanesOf<V>;

  Warp(const Task& task, Counts& counts)
      : task_(task), counts_(counts), channels_(task.source.shape[3]), together_(channels_together(task)),
        field_(task), tapper_(task, K > 1 && (task.source.item < 4 || together_ > 2)) {}
  ~Warp() { std::free(memory_); }

  bool run() {
    const int64_t height = task_.out.shape[1], width = task_.out.shape[2];
    // Planes that lie far apart want long strips, so that each is read in one go.
    const bool planar = together_ == 1 && std::llabs(task_.source.stride[3]) >= 64;
    const int64_t points = planar ? min<int64_t>(512 * channels_, 32768 / K) : 0;
    const int64_t columns = min<int64_t>(width, kMaxColumns);
    const int64_t rows = min(max<int64_t>(points / columns, 1), height);
    if (!allocate(rows * ((columns + kN - 1) / kN))) return false;
    for (int64_t row = task_.first_row; row < task_.end_row;) {
      const int64_t n = row / height, top = row % height;
      const int64_t band = min(min(height - top, task_.end_row - row), max<int64_t>(rows, 1));
      for (int64_t x = 0; x < width; x += columns) {
        for (int64_t y = top; y < top + band; y += rows)
          strip(n, y, x, min(rows, top + band - y), min(columns, width - x));
      }
      row += band;
    }
    return true;
  }

  Reach reach() {
    const Settings& s = task_.settings;
    const int64_t height = task_.field.shape[1], width = task_.field.shape[2];
    V top = splat<V>(s.height), left = splat<V>(s.width), bottom = splat<V>(-1), right = bottom;
    Group<Real, K> group;
    Edge<Real, K> edge;
    auto extend = [&](int, V x, V y, MaskOf<V> real) {
      if (tapper_.general(x, y, real, group, edge, counts_) == kBlank) return;
      UNROLL for (int tap = 0; tap < K * K; ++tap) {
        const auto reads = edge.inside[tap] & real;
        top = select(reads, min(top, edge.y[tap / K]), top);
        bottom = select(reads, max(bottom, edge.y[tap / K]), bottom);
        left = select(reads, min(left, edge.x[tap % K]), left);
        right = select(reads, max(right, edge.x[tap % K]), right);
      }
    };
    for (int64_t row = task_.first_row; row < task_.end_row; ++row) {
      for (int64_t x = 0; x < width; x += kMaxColumns)
        locate(row / height, row % height, x, min<int64_t>(kMaxColumns, width - x), extend);
    }
    Reach found = {s.height, -1, s.width, -1};
    for (int i = 0; i < kN; ++i) {
      found.top = min<int64_t>(found.top, top[i]), found.bottom = max<int64_t>(found.bottom, bottom[i]);
      found.left = min<int64_t>(found.left, left[i]), found.right = max<int64_t>(found.right, right[i]);
    }
    return found;
  }

 private:
  // How many channels are read and written as one.
  static int64_t channels_together(const Task& task) {
    if (task.source.stride[3] != task.source.item || task.out.stride[3] != task.out.item) return 1;
    return K == 1 ? task.source.shape[3] : sizeof(Real) == 4 ? min<int64_t>(task.source.shape[3], 4) : 1;
  }

  bool allocate(int64_t groups) {
    const size_t bytes = groups * (sizeof(Group<Real, K>) + sizeof(Edge<Real, K>) + 1);
    memory_ = std::malloc(bytes + 64);
    groups_ = reinterpret_cast<Group<Real, K>*>((uintptr_t(memory_) + 63) & ~uintptr_t{63});
    if (!memory_) return false;
    edges_ = reinterpret_cast<Edge<Real, K>*>(groups_ + groups);
    shapes_ = reinterpret_cast<Shape*>(edges_ + groups);
    return true;
  }

  // Calls `visit(group, x, y, real)` with the positions of each vector of a row's pixels.
  template <class Visit>
  ALWAYS_INLINE void locate(int64_t n, int64_t y, int64_t x, int columns, Visit visit) {
    const Settings& s = task_.settings;
    const char* pairs = field_.read(n, y, x, columns);
    char* mask = task_.mask.data ? task_.mask.at(n, y, x) : nullptr;
    const bool snaps = K == 1 && s.rule == kBpu && s.rounding != kUnrounded;
    const Real width = s.width, height = s.height, end = task_.tile_x + x + columns;
    with_formula(s, [&](auto formula) __attribute__((always_inline)) {
      Locator<Real> locator(task_);
      const V row = splat<V>(task_.tile_y + y);
      V column = iota<V>() + Real(task_.tile_x + x);
      for (int g = 0; g * kN < columns; ++g, column += kN) {
        V px, py;
        load_pairs(pairs + g * 2 * sizeof(V), px, py);
        px = locator.template position<formula.value>(px, column, width);
        py = locator.template position<formula.value>(py, row, height);
        if (__builtin_expect(mask != nullptr, 0)) {
          const auto valid = (px >= 0) & (px <= width - 1) & (py >= 0) & (py <= height - 1);
          for (int i = 0; i < min(kN, columns - g * kN); ++i)
            mask[(g * kN + i) * task_.mask.stride[2]] = valid[i] & 1;
        }
        if (snaps) px = round_half_up(px), py = round_half_up(py);
        visit(g, px, py, column < end);
      }
      counts_.saturated += any(locator.saturated);
    });
  }

  void find_taps(int64_t n, int64_t y, int64_t x, int columns, int first) {
    const Tapper<Real, K> tapper = tapper_;  // a local copy can live in registers
    Shape* shapes = shapes_ + first;
    Group<Real, K>* groups = groups_ + first;
    locate(n, y, x, columns, [&](int g, V px, V py, MaskOf<V> real) __attribute__((always_inline)) {
      if (__builtin_expect(tapper.all_inside(px, py, groups[g]), 1)) shapes[g] = kInside;
      else shapes[g] = tapper_.general(px, py, real, groups[g], edges_[first + g], counts_);
    });
  }

  // Sets the row's constants. Gives false if what stands in for an outside tap is not finite.
  bool choose_channels(Row<Real, K>& row, int64_t channel, int count) const {
    const Settings& s = task_.settings;
    row.channel = channel, row.source = task_.source.at(row.n, 0, 0, channel);
    bool finite = true;
    for (int c = 0; c < count && K > 1; ++c) {
      row.fill[c] = load<double>(task_.fill + 8 * (channel + c));
      row.blank[c] = row.stand_in[c] = load<double>(task_.outside + 8 * (channel + c));
      if (!s.reads_origin) continue;
      row.stand_in[c] = task_.heads.data
          ? load<float>(task_.heads.at(task_.source.shape[0] > 1 ? row.n : 0, 0, 0, channel + c))
          : with_narrow_type(s.source_type, [&](auto value) -> float {
              return scalar_value<decltype(value)>(row.source + c * sizeof value);
            });
      row.blank[c] = s.pairwise ? row.stand_in[c] * 0 : row.stand_in[c] * 0 + 0;
      finite &= row.blank[c] == 0;
    }
    return finite;
  }

  void strip(int64_t n, int64_t y, int64_t x, int rows, int columns) {
    const int per_row = (columns + kN - 1) / kN;
    const int64_t leaked_before = counts_.leaked;
    for (int j = 0; j < rows; ++j) find_taps(n, y + j, x, columns, j * per_row);
    Row<Real, K> row;
    row.task = &task_, row.count = per_row, row.n = n;
    bool finite = true;
    for (int64_t channel = 0; channel < channels_; channel += together_) {
      const int64_t count = min(together_, channels_ - channel);
      finite &= choose_channels(row, channel, count);
      for (int j = 0; j < rows; ++j) {
        row.shapes = shapes_ + j * per_row, row.groups = groups_ + j * per_row, row.edges = edges_ + j * per_row;
        sample(row, count, columns, task_.out.at(n, y + j, x, channel));
      }
    }
    if (finite) counts_.leaked = leaked_before;
  }

  ALWAYS_INLINE void sample(const Row<Real, K>& row, int64_t channels, int pixels, char* to) {
    const Settings& s = task_.settings;
    const int64_t stride = task_.out.stride[2];
    if constexpr (K == 1) {
      const int64_t bytes = channels * task_.out.item;
      with_constant<1, 2, 3, 4, 6, 8, 12, 16, 0>(bytes, [&](auto size) {
        copy_row<decltype(size)::value>(row, pixels, bytes, to, stride);
      });
    } else {
      if (routed_ != channels) route_ = route<K>(Real{}, task_, routed_ = channels);
      const bool is_plane = channels == 1 && stride == sizeof(Real) && pixels % kN == 0;
      if (is_plane && s.finish == kAsItIs && (s.out_type == kF32 || s.out_type == kF64) && task_.out.item == stride)
        return route_.blend(row, to, 0);
      route_.blend(row, planes_[0], sizeof planes_[0]);
      route_.write(planes_[0], sizeof planes_[0], pixels, s.scale, to, stride);
    }
  }

  const Task& task_;
  Counts& counts_;
  const int64_t channels_, together_;
  FieldRows<Real> field_;
  const Tapper<Real, K> tapper_;
  Route<Real, K> route_ = {};
  int64_t routed_ = 0;
  void* memory_ = nullptr;
  Group<Real, K>* groups_ = nullptr;
  Edge<Real, K>* edges_ = nullptr;
  Shape* shapes_ = nullptr;
  alignas(64) char planes_[4][kMaxColumns * sizeof(Real)];
};

template <class F>
auto with_warp(const Task& task, Counts& counts, F f) {
  return with_constant<kNearest, kBicubic, kBilinear>(task.settings.mode, [&](auto mode) {
    constexpr int K = decltype(mode)::value == kNearest ? 1 : decltype(mode)::value == kBicubic ? 4 : 2;
    return task.settings.wide ? f(Warp<double, K>(task, counts)) : f(Warp<float, K>(task, counts));
  });
}

bool warp(const Task& task, Counts& counts) {
  return with_warp(task, counts, [](auto&& work) { return work.run(); });
}

Reach reach(const Task& task) {
  Counts unused = {};
  return with_warp(task, unused, [](auto&& work) { return work.reach(); });
}

}  // namespace

const Kernels WARPCLI_ISA::kernels = {warp, reach, survey, encode};
