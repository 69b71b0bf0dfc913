// The two things that Rust cannot say: a catch, and a small result that is returned in memory.
#include <cstddef>

extern "C" bool reactant_jaxlib_try(void (*body)(void *), void *argument) noexcept {
  try {
    body(argument);
    return true;
  } catch (...) {
    // XLA has a C++ runtime of its own, so ours cannot look into the exception.
    return false;
  }
}

// A StatusOr<unique_ptr<T>>. The destructor is what keeps it out of registers.
struct StatusOrPointer {
  void *words[2];
  ~StatusOrPointer() {}
};

// `Closure` in cpp.rs.
struct AllocatorClosure {
  const void *vtable;
  void (*allocate)(StatusOrPointer *result, std::size_t size, std::size_t alignment);
};

static StatusOrPointer allocate(AllocatorClosure *self, std::size_t &size, std::size_t &alignment) {
  StatusOrPointer result;
  self->allocate(&result, size, alignment);
  return result;
}

extern "C" const void *reactant_jaxlib_allocator_body() noexcept {
  return reinterpret_cast<const void *>(allocate);
}
