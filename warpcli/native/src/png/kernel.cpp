// PNG's row filters, in both directions. All arithmetic is on integers, so every instruction set
// writes the same bytes.
#include "kernel.h"

#include <initializer_list>

#include "deflate.h"

namespace {

enum Filter { kNone, kSub, kUp, kAverage, kPaeth, kFilters };

using Bytes = Vec<uint8_t, 16>;
using Pixel = Vec<int16_t, 8>;  // its bytes, widened
using Narrow = Vec<uint8_t, 8>;
using Words = Vec<uint64_t, 2>;

// Calls `work` with the filter as a constant.
template <class Work>
void with_filter(int filter, Work work) {
  if (filter == kNone) work(std::integral_constant<int, kNone>());
  if (filter == kSub) work(std::integral_constant<int, kSub>());
  if (filter == kUp) work(std::integral_constant<int, kUp>());
  if (filter == kAverage) work(std::integral_constant<int, kAverage>());
  if (filter == kPaeth) work(std::integral_constant<int, kPaeth>());
}

// T is int16_t or Pixel.
template <int kFilter, class T>
inline T predict(T left, T above, T corner) {
  if (kFilter == kSub) return left;
  if (kFilter == kUp) return above;
  if (kFilter == kAverage) return T(left + above) >> 1;
  if (kFilter == kNone) return T{};
  // The nearest of the three to left + above - corner, with few steps that wait for `left`.
  const T threshold = T(corner + corner + corner - above) - left;
  const T low = left < above ? left : above, high = left < above ? above : left;
  const T inner = high > threshold ? corner : low;
  return threshold > low ? inner : high;
}

inline Pixel load_pixel(const uint8_t* from) {
  const Bytes bytes = Bytes(Words{load<uint64_t>(from), 0});
#if defined(__clang__)
  return Pixel(__builtin_shufflevector(bytes, Bytes{}, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
                                       22, 7, 23));
#else
  return Pixel(__builtin_shuffle(bytes, Bytes{},
                                 Bytes{0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}));
#endif
}

// `to` lies before `from`, and may overlap it.
template <int kFilter, int kPixel>
void unfilter_row(const uint8_t* from, const uint8_t* above, uint8_t* to, Index length) {
  Pixel left{}, corner{};
  for (Index at = 0; at < length; at += kPixel) {
    const Pixel up = load_pixel(above + at);
    left = Pixel(Bytes(load_pixel(from + at)) + Bytes(predict<kFilter>(left, up, corner)));
    corner = up;
    const uint64_t packed = uint64_t(convert<Narrow>(left));
    std::memcpy(to + at, &packed, kPixel);
  }
}

void add_row(const uint8_t* from, const uint8_t* above, uint8_t* to, Index length) {
  Index at = 0;
  for (; at + 16 <= length; at += 16)
    store(to + at, load<Bytes>(from + at) + load<Bytes>(above + at));
  for (; at < length; ++at) to[at] = uint8_t(from[at] + above[at]);
}

bool unfilter(uint8_t* data, const uint8_t* zeros, Index count, Index length, Index pixel) {
  for (Index row = 0; row < count; ++row) {
    uint8_t* const to = data + row * length;
    const uint8_t *const from = to + row + 1, *const above = row ? to - length : zeros;
    if (from[-1] >= kFilters) return false;
    with_filter(from[-1], [&](auto filter) {
      constexpr int kFilter = decltype(filter)::value;
      if constexpr (kFilter == kNone || kFilter == kUp)
        add_row(from, kFilter == kUp ? above : zeros, to, length);
      else if (pixel == 1) unfilter_row<kFilter, 1>(from, above, to, length);
      else if (pixel == 2) unfilter_row<kFilter, 2>(from, above, to, length);
      else if (pixel == 3) unfilter_row<kFilter, 3>(from, above, to, length);
      else if (pixel == 4) unfilter_row<kFilter, 4>(from, above, to, length);
      else if (pixel == 6) unfilter_row<kFilter, 6>(from, above, to, length);
      else unfilter_row<kFilter, 8>(from, above, to, length);
    });
  }
  return true;
}

// Filters `size` bytes of a row, from byte `start`.
void filter_span(int chosen, const Rows& rows, Index row, Index start, Index size,
                 uint8_t* __restrict out) {
  const uint8_t* const here = rows.data + row * rows.length + start;
  const uint8_t* const above = row ? here - rows.length : rows.above + start;
  const Index pixel = rows.pixel;
  with_filter(chosen, [=](auto filter) {
    constexpr int kFilter = decltype(filter)::value;
    Index at = 0;
    for (; start + at < pixel && at < size; ++at)
      out[at] = uint8_t(here[at] - predict<kFilter, int16_t>(0, above[at], 0));
    for (; at < size; ++at)
      out[at] = uint8_t(here[at] -
                        predict<kFilter, int16_t>(here[at - pixel], above[at], above[at - pixel]));
  });
}

// log2 in 256ths, to within two of them.
int log2_fixed(uint32_t value) {
  const int whole = 31 - __builtin_clz(value), part = int((uint64_t(value) << 8 >> whole) & 255);
  return (whole << 8) + part + (part * (256 - part) * 88 >> 16);
}

// Tries every filter on spans along the rows' diagonal.
int choose_filter(const Rows& rows) {
  constexpr Index kSpans = 16, kSpanBytes = 192;
  const Index span = rows.length < kSpanBytes ? rows.length : kSpanBytes;
  uint8_t sample[kSpans * kSpanBytes];
  Run runs[sizeof sample / kShortestRun];
  int best = kSub;
  Index least = INT32_MAX;
  for (int filter : {kSub, kUp, kAverage, kPaeth, kNone}) {
    if (filter == kSub && rows.length == rows.pixel) continue;  // kNone, with a dearer first byte
    for (Index i = 0; i < kSpans; ++i)
      filter_span(filter, rows, i * rows.count / kSpans, (rows.length - span) * i / (kSpans - 1),
                  span, sample + i * span);
    const Census census = take_census(sample, kSpans * span, runs);
    uint32_t total = 0;
    for (uint32_t count : census.counts) total += count;
    Index cost = census.extra_bits << 8;
    for (uint32_t count : census.counts) {
      const int bits = count ? log2_fixed(total) - log2_fixed(count) : 0;
      cost += Index(count) * (bits < 256 ? 256 : bits);  // no code is shorter than a bit
    }
    if (cost < least - least / 128) best = filter, least = cost;
  }
  return best;
}

void filter(const Rows& rows, uint8_t* out) {
  const int chosen = choose_filter(rows);
  for (Index row = 0; row < rows.count; ++row, out += rows.length) {
    *out++ = uint8_t(chosen);
    filter_span(chosen, rows, row, 0, rows.length, out);
  }
}

uint32_t adler32(uint32_t checksum, const uint8_t* data, Index size) {
  constexpr uint32_t kModulus = 65521;
  constexpr Index kWidth = 128, kSteps = 22;  // the most for which 16 bits hold the sums
  uint64_t low = checksum & 0xFFFF, high = checksum >> 16;
  for (; size >= kWidth * kSteps; size -= kWidth * kSteps) {
    uint16_t sums[kWidth] = {}, earlier[kWidth] = {};
    for (Index step = 0; step < kSteps; ++step, data += kWidth)
      for (Index i = 0; i < kWidth; ++i) earlier[i] += sums[i], sums[i] += data[i];
    uint32_t sum = 0, weighted = 0;
    for (uint32_t i = 0; i < kWidth; ++i)
      sum += sums[i], weighted += uint32_t(kWidth) * earlier[i] + (uint32_t(kWidth) - i) * sums[i];
    high = (high + low * kWidth * kSteps + weighted) % kModulus;
    low = (low + sum) % kModulus;
  }
  for (Index i = 0; i < size; ++i) high += low += data[i];
  return uint32_t(high % kModulus << 16 | low % kModulus);
}

}  // namespace

namespace WARPCLI_ISA {
const Kernels kKernels{unfilter, filter, deflate, adler32};
}
