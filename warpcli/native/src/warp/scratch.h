// What a thread has for itself: working memory, and its share of the work.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace {

// Calls `f(first, end)` for each piece of [first, end) that no other thread has claimed.
template <class F>
void claim_pieces(int64_t* claimed, int64_t first, int64_t end, int64_t length, F f) {
  for (int64_t at; (at = first + __atomic_fetch_add(claimed, length, __ATOMIC_RELAXED)) < end;)
    f(at, at + length < end ? at + length : end);
}

// Aligned to a cache line, and freed at the end of the scope.
template <class T>
class Scratch {
  void* memory_;

 public:
  T* const data;  // null if out of memory

  explicit Scratch(int64_t count)
      : memory_(std::malloc(count * sizeof(T) + 63)),
        data(reinterpret_cast<T*>((uintptr_t(memory_) + 63) & ~uintptr_t{63})) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::free(memory_); }
};

}  // namespace
