// cuBLAS carries its own static runtime, and allocates a workspace for each handle.
#include <cublas_v2.h>

#include <vector>

#include "../facts.h"

CASE(gemm) {
  constexpr int kSide = 512;
  constexpr size_t kBytes = sizeof(float) * kSide * kSide;
  for (int round = 0; round < 4; ++round) {
    // Small integers keep the result exact in any order of summation.
    std::vector<float> host(kSide * kSide);
    for (size_t i = 0; i < host.size(); ++i) host[i] = static_cast<float>((i + round) % 7);

    cublasHandle_t handle;
    float *input, *product;
    const float one = 1, zero = 0;
    MUST(cublasCreate(&handle));
    MUST(cudaMalloc(&input, kBytes));
    MUST(cudaMalloc(&product, kBytes));
    MUST(cudaMemcpy(input, host.data(), kBytes, cudaMemcpyHostToDevice));
    MUST(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, kSide, kSide, kSide, &one, input, kSide,
                     input, kSide, &zero, product, kSide));
    MUST(cudaMemcpy(host.data(), product, kBytes, cudaMemcpyDeviceToHost));
    MUST(cudaFree(input));
    MUST(cudaFree(product));
    MUST(cublasDestroy(handle));

    long long sum = 0;
    for (const float value : host) sum += static_cast<long long>(value);
    fact("round " + std::to_string(round), sum);
  }
}
