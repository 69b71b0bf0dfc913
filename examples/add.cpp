// Compiles a program, runs it on two arrays and prints the result.
#include <iostream>
#include <reactant_extra.hpp>

constexpr auto program = R"(
  func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
    %sum = stablehlo.add %x, %y : tensor<3xf32>
    return %sum : tensor<3xf32>
  })";

int main() try {
  auto client = reactant::Client::cpu();
  auto add = client.compile(program);
  auto x = client.upload<float>({1, 2, 3}, {3});
  auto y = client.upload<float>({10, 20, 30}, {3});
  std::vector<float> sum = add(x, y)[0].to_vector<float>();
  std::cout << sum[0] << ' ' << sum[1] << ' ' << sum[2] << '\n';
} catch (const reactant::Error &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
