// An error hook that throws, from several threads, and destructors that run on the way out.
#include "check.h"

#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

int main() {
  ReactantThrowError = [](const char *message) { throw std::runtime_error(message); };
  PjRtClient *client = MakeCPUClient(1, 0);
  PjRtLoadedExecutable *doubling = compile(client, DOUBLING);
  using Buffer = std::unique_ptr<PjRtBuffer, decltype(&PjRtBufferFree)>;
  auto fail = [&] {
    for (int round = 0; round < 2500; round++) {
      try {
        Buffer argument(scalar(client, round), PjRtBufferFree);
        Buffer result(run(doubling, argument.get(), 1, nullptr), PjRtBufferFree);
        CHECK(value_of(result.get()) == 2 * round);
        run(doubling, argument.get(), 0, nullptr);
        CHECK(!"the hook throws");
      } catch (const std::runtime_error &error) {
        CHECK(strstr(error.what(), "donated") && failed_with("donated"));
      }
    }
  };
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; i++) threads.emplace_back(fail);
  for (auto &thread : threads) thread.join();
  JLAllocatorStats stats;
  PjRtDeviceGetAllocatorStats(ClientGetDevice(client, 0), &stats);
  CHECK(stats.bytes_in_use == 0);
  ExecutableFree(doubling);
  FreeClient(client);
}
