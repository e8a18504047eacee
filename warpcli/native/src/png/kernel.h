// The inner loops of PNG: row filters, and a deflate of Huffman codes and runs only.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../isa.h"

using Index = std::ptrdiff_t;

// Packed rows of `length` bytes, in pixels of `pixel` bytes. `above` is the row before the first.
struct Rows {
  const uint8_t *data, *above;
  Index count, length, pixel;
};

struct Run {
  uint32_t start, length;
};

constexpr Index kSlack = 8;          // bytes that a wide load or store may reach past its data
constexpr Index kBlockBytes = 1 << 17;  // filtered and coded at a time, which stays in cache
constexpr Index kShortestRun = 8;

// The most that `deflate` writes for `size` bytes, which is a little more than storing them.
constexpr Index deflate_bound(Index size) { return size + size / 1024 + 1024; }

struct Kernels {
  // From rows that each start with their filter to packed rows, in place. False for a bad filter.
  bool (*unfilter)(uint8_t* data, const uint8_t* zeros, Index count, Index length, Index pixel);
  // Chooses one filter for these rows, and writes each with that byte before it.
  void (*filter)(const Rows& rows, uint8_t* out);
  // Writes at most kBlockBytes as deflate blocks that are not final and end on a byte boundary.
  uint8_t* (*deflate)(const uint8_t* data, Index size, Run* runs, uint8_t* out);
  uint32_t (*adler32)(uint32_t checksum, const uint8_t* data, Index size);
};

#define DECLARE_KERNELS(number, isa) \
  namespace isa {                    \
  extern const Kernels kKernels;     \
  }
WARPCLI_EACH_ISA(DECLARE_KERNELS)
