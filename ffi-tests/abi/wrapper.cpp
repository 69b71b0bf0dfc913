// Exercises reactant_extra.hpp. The arguments are the CPU plugin and a file to write.
#include <reactant_extra.hpp>

#include <array>
#include <cassert>
#include <cstring>

using namespace reactant;

static_assert(!std::is_copy_constructible_v<Buffer> && std::is_nothrow_move_assignable_v<Buffer>);

template <class Call> void expect_error(int code, const char *words, Call call) {
  try {
    call();
  } catch (const Error &error) {
    assert(error.code() == code && std::strstr(error.what(), words));
    return;
  }
  assert(!"it did not throw");
}

template <class... T> void round_trips(const Client &client) {
  auto round_trip = [&](auto one) {
    using Element = decltype(one);
    std::array<Element, 2> sent{one, Element()}, back{};
    client.upload<Element>(sent, {2, 1}).template read<Element>(back);
    assert(sent == back);
  };
  (round_trip(T(1)), ...);
}

int64_t bytes_in_use(Device device) {
  JLAllocatorStats stats;
  PjRtDeviceGetAllocatorStats(device, &stats);
  return check(stats.bytes_in_use);
}

constexpr auto negate = R"(
  func.func @main(%x: tensor<2xi32> {tf.aliasing_output = 0 : i32}) -> tensor<2xi32> {
    %y = stablehlo.negate %x : tensor<2xi32>
    return %y : tensor<2xi32>
  })";
constexpr auto any_size = R"(
  func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
    %y = stablehlo.negate %x : tensor<?xi32>
    return %y : tensor<?xi32>
  })";
constexpr auto seven = R"(
  func.func @main() -> tensor<i32> {
    %y = stablehlo.constant dense<7> : tensor<i32>
    return %y : tensor<i32>
  })";

int main(int, char **argv) {
  const ReactantOption two{"cpu_device_count", REACTANT_OPTION_INTEGER, nullptr, 2, nullptr, 0, 0};
  auto client = Client::from_plugin(argv[1], {two});
  auto devices = client.devices();
  assert(client.platform() == "cpu" && devices.size() == 2);

  round_trips<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, float,
              double, std::complex<float>, std::complex<double>>(client);
  assert(bytes_in_use(devices[0]) == 0);
  assert(client.upload<float>({}, {0, 3}).to_vector<float>().empty());
  assert(client.upload<float>({2}, {}).shape().size() == 0);
  assert(client.compile(seven)()[0].view<const int32_t>()[0] == 7);

  auto sized = client.compile_for_shapes(any_size, {{3}});
  assert(ReactantExecutableGetResultShape(sized.get(), 0).dims[0] == 3);
  client.compile(negate).save(argv[2]);
  auto program = client.load(argv[2]);
  auto x = client.upload<int32_t>(std::vector{1, 2}, {2});
  assert(x.element_type() == REACTANT_S32 && x.size() == 2 && x.shape()[0] == 2);
  auto copy = x.copy_to(devices[1]), shared = Buffer::from_dlpack(x.to_dlpack(), devices[0]);
  x.view<int32_t>()[0] = 5;
  assert(copy.device() == devices[1] && copy.view<int32_t>()[0] == 1);
  assert(shared.view<int32_t>()[0] == 5);

  expect_error(3, "3 elements do not fit", [&] { client.upload<float>({1, 2, 3}, {4}); });
  expect_error(3, "0 elements do not fit", [&] { client.upload<float>({}, {1LL << 32, 1LL << 32}); });
  expect_error(3, "1 elements do not fit", [&] { x.read<int32_t>(std::array<int32_t, 1>()); });
  expect_error(3, "is 4, not 11", [&] { x.to_vector<float>(); });
  expect_error(3, "takes 1 arguments", [&] { program(x, x); });
  expect_error(3, "got NULL", [&] { Buffer().size(); });
  expect_error(5, "no such plugin", [&] { Client::from_plugin("no such plugin"); });

  client = Client();
  assert((program(x)[0].to_vector<int32_t>() == std::vector{-5, -2}));
  assert((program.run({x.get()}, {true})[0].to_vector<int32_t>() == std::vector{-5, -2}));
  expect_error(9, "donated", [&] { x.to_vector<int32_t>(); });
}
