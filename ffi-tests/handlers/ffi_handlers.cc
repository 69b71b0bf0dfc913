// Handlers as JAX's users write them, built against jaxlib's headers.
#include <stdexcept>
#include <string_view>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

extern "C" int ffi_minor_version() { return XLA_FFI_API_MINOR; }

static ffi::Error scale(ffi::Buffer<ffi::F32> x, float factor, ffi::ResultBuffer<ffi::F32> y) {
  if (factor == 0) return ffi::Error(ffi::ErrorCode::kOutOfRange, "the factor is zero");
  for (size_t i = 0; i < x.element_count(); i++) y->typed_data()[i] = factor * x.typed_data()[i];
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(Scale, scale,
                              ffi::Ffi::Bind()
                                  .Arg<ffi::Buffer<ffi::F32>>()
                                  .Attr<float>("factor")
                                  .Ret<ffi::Buffer<ffi::F32>>());

static ffi::Future copy_later(ffi::ThreadPool pool, ffi::ScratchAllocator scratch,
                              ffi::Buffer<ffi::F32> x, ffi::ResultBuffer<ffi::F32> y) {
  (void)scratch;
  ffi::Promise promise;
  ffi::Future future(promise);
  pool.Schedule([promise, x, y = *y]() mutable {
    std::copy_n(x.typed_data(), x.element_count(), y.typed_data());
    promise.SetAvailable();
  });
  return future;
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(CopyLater, copy_later,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .Arg<ffi::Buffer<ffi::F32>>()
                                  .Ret<ffi::Buffer<ffi::F32>>());

static ffi::Error raise(std::string_view kind, ffi::RemainingArgs, ffi::RemainingRets) {
  if (kind == "standard") throw std::runtime_error("out of cheese");
  if (kind == "literal") throw "a string literal";
  throw 42;
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Raise, raise, ffi::Ffi::Bind().Attr<std::string_view>("kind").RemainingArgs().RemainingRets());

extern "C" bool raise_from_plain(const void *, void *) { throw std::logic_error("plain"); }

extern "C" bool raise_from_callback(void **, void **, int) { throw 1.5; }
