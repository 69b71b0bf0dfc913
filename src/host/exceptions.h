#pragma once

#include <cstddef>
#include <exception>

// Replaces cxx's default, which lets anything but std::exception through.
namespace rust::behavior {
template <typename Try, typename Fail>
static void trycatch(Try &&body, Fail &&fail) noexcept {
  try {
    body();
  } catch (const std::exception &exception) {
    fail(exception.what());
  } catch (...) {
    fail("an exception that is not a std::exception");
  }
}
} // namespace rust::behavior

inline void call_through_barrier(std::size_t function, std::size_t argument) {
  reinterpret_cast<void (*)(std::size_t)>(function)(argument);
}
