// Builds an image pyramid for each frame. Every stage allocates its own pitched output.
#include <vector>

#include "passes.h"

namespace {

struct Image {
  unsigned char* pixels;
  size_t pitch;
  int width, height;

  __device__ unsigned char& at(int x, int y) const {
    return pixels[min(max(y, 0), height - 1) * pitch + min(max(x, 0), width - 1)];
  }
};

struct Draw {
  unsigned frame;
  __device__ unsigned operator()(int x, int y) const { return (x * x + 7 * y) / 64 + frame; }
};

struct Blur {
  Image input;
  __device__ unsigned operator()(int x, int y) const {
    unsigned sum = 0;
    for (int i = 0; i < 9; ++i) sum += input.at(x + i % 3 - 1, y + i / 3 - 1);
    return sum / 9;
  }
};

struct Halve {
  Image input;
  __device__ unsigned operator()(int x, int y) const { return input.at(2 * x, 2 * y); }
};

template <class Stage>
__global__ void compute(Image output, Stage stage) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < output.width && y < output.height) output.at(x, y) = stage(x, y);
}

template <class Stage>
Image make_image(int width, int height, Stage stage) {
  Image image{nullptr, 0, width, height};
  check(cudaMallocPitch(&image.pixels, &image.pitch, width, height));
  compute<<<dim3((width + 31) / 32, (height + 7) / 8), dim3(32, 8)>>>(image, stage);
  check(cudaGetLastError());
  return image;
}

unsigned process_frame(unsigned frame) {
  Image image = make_image(3840, 2160, Draw{frame});
  for (int level = 0; level < 4; ++level) {
    const Image blurred = make_image(image.width, image.height, Blur{image});
    check(cudaFree(image.pixels));
    image = make_image(blurred.width / 2, blurred.height / 2, Halve{blurred});
    check(cudaFree(blurred.pixels));
  }
  std::vector<unsigned char> result(image.width * image.height);
  check(cudaMemcpy2D(result.data(), image.width, image.pixels, image.pitch, image.width,
                     image.height, cudaMemcpyDeviceToHost));
  check(cudaFree(image.pixels));
  unsigned sum = 0;
  for (const unsigned char pixel : result) sum += pixel;
  return sum;
}

}  // namespace

int main() { time_passes(process_frame); }
