// What the modules' bindings share. They use only the limited C API and the buffer protocol.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "isa.h"

namespace {

// A strided view of a Python buffer, held until the end of the scope.
class Buffer {
 public:
  Py_buffer view{};

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    if (view.obj) PyBuffer_Release(&view);
  }

  bool acquire(PyObject* object, int axes, bool writable) {
    if (PyObject_GetBuffer(object, &view, PyBUF_STRIDES | (writable ? PyBUF_WRITABLE : 0)) < 0)
      return false;
    if (view.ndim == axes) return true;
    PyErr_Format(PyExc_ValueError, "expected a buffer with %d axes", axes);
    return false;
  }
};

inline PyObject* fail(const char* message) {
  PyErr_SetString(PyExc_ValueError, message);
  return nullptr;
}

// The module function `paths()`: the instruction sets that can run here, slowest first.
inline PyObject* paths(PyObject*, PyObject*) {
  char numbers[kNeon];
  int count = 0;
  for (int isa = kScalar; isa <= kNeon; ++isa)
    if (supported(isa)) numbers[count++] = char(isa);
  return PyBytes_FromStringAndSize(numbers, count);
}

}  // namespace
