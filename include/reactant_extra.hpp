// C++17 over reactant_extra.h: handles that free themselves, typed spans, and exceptions.
//
// Every failure throws reactant::Error. Objects may be destroyed in any order. For a function that
// has no wrapper here, pass it `get()`, and pass its result to `reactant::check`.

#ifndef REACTANT_EXTRA_HPP
#define REACTANT_EXTRA_HPP

#include <complex>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "reactant_extra.h"

namespace reactant {

class Error : public std::runtime_error {
public:
  Error(int32_t code, const std::string &message) : runtime_error(message), code_(code) {}
  // An absl status code.
  int32_t code() const noexcept { return code_; }

private:
  int32_t code_;
};

// Throws the error of this thread's last call, if it failed.
inline void check() {
  if (int32_t code = ReactantLastErrorCode()) throw Error(code, ReactantLastError());
}

template <class T> T check(T result) {
  check();
  return result;
}

// The element type of a C++ type. Specialize it for your own, such as a half-precision float.
template <class T> struct ElementTypeOf;
template <ReactantElementType type>
using ElementType = std::integral_constant<ReactantElementType, type>;
template <> struct ElementTypeOf<bool> : ElementType<REACTANT_PRED> {};
template <> struct ElementTypeOf<int8_t> : ElementType<REACTANT_S8> {};
template <> struct ElementTypeOf<int16_t> : ElementType<REACTANT_S16> {};
template <> struct ElementTypeOf<int32_t> : ElementType<REACTANT_S32> {};
template <> struct ElementTypeOf<int64_t> : ElementType<REACTANT_S64> {};
template <> struct ElementTypeOf<uint8_t> : ElementType<REACTANT_U8> {};
template <> struct ElementTypeOf<uint16_t> : ElementType<REACTANT_U16> {};
template <> struct ElementTypeOf<uint32_t> : ElementType<REACTANT_U32> {};
template <> struct ElementTypeOf<uint64_t> : ElementType<REACTANT_U64> {};
template <> struct ElementTypeOf<float> : ElementType<REACTANT_F32> {};
template <> struct ElementTypeOf<double> : ElementType<REACTANT_F64> {};
template <> struct ElementTypeOf<std::complex<float>> : ElementType<REACTANT_C64> {};
template <> struct ElementTypeOf<std::complex<double>> : ElementType<REACTANT_C128> {};

// Borrows the elements of any contiguous container, as C++20's std::span does.
template <class T> class Span {
public:
  Span() = default;
  Span(T *data, size_t size) : data_(data), size_(size) {}
  // A braced list lasts only until the end of the statement.
  Span(std::initializer_list<std::remove_const_t<T>> list) : Span(list.begin(), list.size()) {}
  template <class Container, class = std::enable_if_t<std::is_convertible_v<
                                 decltype(std::data(std::declval<Container &>())), T *>>>
  Span(Container &&container) : Span(std::data(container), std::size(container)) {}

  T *data() const { return data_; }
  size_t size() const { return size_; }
  T *begin() const { return data_; }
  T *end() const { return data_ + size_; }
  T &operator[](size_t index) const { return data_[index]; }

private:
  T *data_ = nullptr;
  size_t size_ = 0;
};

// Owns a handle. It can be moved, but not copied.
template <class T, void (*Free)(T *)> class Handle {
public:
  Handle() = default;
  explicit Handle(T *handle) : handle_(handle) {}
  T *get() const noexcept { return handle_.get(); }
  T *release() noexcept { return handle_.release(); }

private:
  struct Deleter {
    void operator()(T *handle) const { Free(handle); }
  };
  std::unique_ptr<T, Deleter> handle_;
};

// It belongs to its client.
using Device = PjRtDevice *;

namespace detail {

constexpr int32_t invalid_argument = 3;

// The C functions take bare pointers, so they cannot check this.
inline void require_size(Span<const int64_t> shape, size_t size) {
  double elements = 1;
  for (int64_t length : shape) elements *= static_cast<double>(length);
  if (elements != static_cast<double>(size))
    throw Error(invalid_argument, std::to_string(size) + " elements do not fit the shape");
}

} // namespace detail

class Buffer : public Handle<PjRtBuffer, PjRtBufferFree> {
public:
  using Handle::Handle;

  // Takes the tensor over, even if it throws.
  static Buffer from_dlpack(DLManagedTensorVersioned *tensor, Device device) {
    return Buffer(check(ReactantBufferFromDLPackVersioned(tensor, device)));
  }
  DLManagedTensorVersioned *to_dlpack() const {
    return check(ReactantBufferToDLPackVersioned(get()));
  }

  ReactantElementType element_type() const {
    return static_cast<ReactantElementType>(check(BufferPrimitiveType(get())));
  }
  // Valid for as long as the buffer is.
  Span<const int64_t> shape() const {
    auto rank = static_cast<size_t>(check(BufferNDimensions(get())));
    return Span<const int64_t>(check(BufferShape(get())), rank);
  }
  // The number of elements.
  size_t size() const {
    size_t elements = 1;
    for (int64_t length : shape()) elements *= static_cast<size_t>(length);
    return elements;
  }
  Device device() const { return check(BufferToDevice(get())); }
  Buffer copy_to(Device device) const { return Buffer(check(CopyBufferToDevice(get(), device))); }

  // Waits for the buffer, and copies all of it.
  template <class T> void read(Span<T> to) const {
    require_type<T>();
    detail::require_size(shape(), to.size());
    BufferToHost(get(), to.data());
    check();
  }
  template <class T> std::vector<T> to_vector() const {
    std::vector<T> elements(size());
    read<T>(elements);
    return elements;
  }
  // The elements of a CPU buffer, in place. Valid until the buffer is destroyed or donated.
  template <class T> Span<T> view() const {
    require_type<T>();
    if (!check(BufferOnCPU(get())))
      throw Error(detail::invalid_argument, "the buffer is not in the host's memory");
    return Span<T>(static_cast<T *>(check(UnsafeBufferPointer(get()))), size());
  }

private:
  template <class T> void require_type() const {
    constexpr auto asked = ElementTypeOf<std::remove_const_t<T>>::value;
    if (element_type() != asked)
      throw Error(detail::invalid_argument, "the buffer's ReactantElementType is " +
                                                std::to_string(element_type()) + ", not " +
                                                std::to_string(asked));
  }
};

class Executable : public Handle<PjRtLoadedExecutable, ExecutableFree> {
public:
  Executable() = default;
  Executable(PjRtLoadedExecutable *handle, Device device) : Handle(handle), device_(device) {}

  // Starts the program. An argument is donated if its flag is set. Missing flags count as unset.
  std::vector<Buffer> run(Span<PjRtBuffer *const> arguments,
                          Span<const uint8_t> donate = {}) const {
    std::vector<uint8_t> flags(donate.begin(), donate.end());
    flags.resize(arguments.size());
    std::vector<PjRtBuffer *> results(check(ReactantExecutableNumResults(get())));
    XLAExecuteSharded(get(), static_cast<int>(arguments.size()), arguments.data(), device_,
                      flags.data(), static_cast<int>(results.size()), results.data(), nullptr,
                      nullptr);
    check();
    return std::vector<Buffer>(results.begin(), results.end());
  }
  template <class... Buffers> std::vector<Buffer> operator()(const Buffers &...arguments) const {
    return run({arguments.get()...});
  }

  void save(const std::string &file) const {
    ReactantExecutableSave(get(), file.c_str());
    check();
  }

private:
  Device device_ = nullptr;
};

// Where a method takes a device, nullptr stands for the first that this process can use.
class Client : public Handle<PjRtClient, FreeClient> {
public:
  using Handle::Handle;

  static Client cpu() { return Client(check(MakeCPUClient(1, 0))); }
  static Client from_plugin(const std::string &path, Span<const ReactantOption> options = {}) {
    return Client(check(ReactantClientCreate(path.c_str(), options.data(), options.size())));
  }

  std::string platform() const {
    std::unique_ptr<char, void (*)(void *)> name(check(ClientGetPlatformName(get())), std::free);
    return name.get();
  }
  // Those that this process can use.
  std::vector<Device> devices() const {
    std::vector<Device> all(static_cast<size_t>(check(ClientNumAddressableDevices(get()))));
    ClientGetAddressableDevices(get(), all.data());
    check();
    return all;
  }

  template <class T>
  Buffer upload(Span<const T> data, Span<const int64_t> shape, Device device = nullptr) const {
    detail::require_size(shape, data.size());
    return Buffer(check(ArrayFromHostBuffer(get(), data.data(), ElementTypeOf<T>::value,
                                            shape.size(), shape.data(), or_first(device))));
  }

  // `options` is a serialized CompileOptionsProto. If it names a device, pass that one too.
  Executable compile(std::string_view program, std::string_view options = {},
                     Device device = nullptr) const {
    device = or_first(device);
    return {check(ReactantCompile(get(), program.data(), program.size(),
                                  options.empty() ? nullptr : options.data(), options.size())),
            device};
  }
  // For a program with symbolic sizes. `shapes` has the dimensions of each argument.
  Executable compile_for_shapes(std::string_view program,
                                const std::vector<std::vector<int64_t>> &shapes,
                                std::string_view options = {}, Device device = nullptr) const {
    device = or_first(device);
    std::vector<size_t> ranks;
    std::vector<const int64_t *> dims;
    for (const auto &shape : shapes) {
      ranks.push_back(shape.size());
      dims.push_back(shape.data());
    }
    return {check(ReactantCompileForShapes(
                get(), program.data(), program.size(), shapes.size(), ranks.data(), dims.data(),
                options.empty() ? nullptr : options.data(), options.size())),
            device};
  }
  Executable load(const std::string &file, Device device = nullptr) const {
    device = or_first(device);
    return {check(ReactantExecutableLoad(get(), file.c_str())), device};
  }

private:
  Device or_first(Device device) const { return device ? device : devices().at(0); }
};

} // namespace reactant

#endif // REACTANT_EXTRA_HPP
