// Working memory, aligned to a cache line and freed at the end of the scope.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace {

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
