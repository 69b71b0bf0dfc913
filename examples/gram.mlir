// The sum of x' * x, where x[i, j] = sin(i).
module @gram {
  func.func @main() -> tensor<f32> {
    %rows = stablehlo.iota dim = 0 : tensor<256x128xf32>
    %x = stablehlo.sine %rows : tensor<256x128xf32>
    %gram = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0]
      : (tensor<256x128xf32>, tensor<256x128xf32>) -> tensor<128x128xf32>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %sum = stablehlo.reduce(%gram init: %zero) applies stablehlo.add across dimensions = [0, 1]
      : (tensor<128x128xf32>, tensor<f32>) -> tensor<f32>
    return %sum : tensor<f32>
  }
}
