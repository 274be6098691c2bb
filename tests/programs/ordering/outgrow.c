// Works on blocks that together take BYTES, and prints a checksum of what they hold in the end:
//
//     outgrow BYTES
//
// It dies at the first allocation that is refused, as most programs do.
#include <stdint.h>
#include <stdlib.h>

#include "ordered.h"

enum { BLOCKS = 24, ROW = 4000 };

static void* allocate(size_t index, size_t bytes, gpu_stream stream) {
  void* block = NULL;
  size_t pitch = 0;
  if (index % 2 == 0) CHECK(gpu_alloc_async(&block, bytes, stream));
  if (index % 4 == 1) CHECK(gpu_alloc_pitched(&block, &pitch, ROW, bytes / 4096));
  if (index % 4 == 3) CHECK(gpu_alloc(&block, bytes));
  REQUIRE(index % 4 != 1 || pitch == 4096);
  return block;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const size_t bytes = number(argv[1]) / BLOCKS;
  unsigned char* host = malloc(bytes);
  REQUIRE(host);
  start_device(0);
  gpu_stream stream = must_create_stream();
  char* blocks[BLOCKS];
  for (size_t i = 0; i < BLOCKS; i++) blocks[i] = allocate(i, bytes, stream);
  CHECK(gpu_stream_wait(stream));
  for (size_t i = 0; i < BLOCKS; i++) {
    for (size_t at = 0; at < bytes; at++) host[at] = (unsigned char)(at * 7 + at / 251 + i);
    CHECK(gpu_write(blocks[i], host, bytes));
  }
  CHECK(gpu_wait());
  // Each block gets a part of another, so data goes between the device and the host both ways.
  for (size_t i = 0; i < BLOCKS; i++) {
    CHECK(gpu_copy_async(blocks[i], blocks[(i + 11) % BLOCKS] + bytes / 2, bytes / 2, stream));
    CHECK(gpu_fill_async(blocks[i] + bytes / 4, (int)i, bytes / 8, stream));
  }
  CHECK(gpu_stream_wait(stream));
  uint32_t sum = 0;
  for (size_t i = 0; i < BLOCKS; i++) {
    CHECK(gpu_read(host, blocks[i], bytes));
    for (size_t at = 0; at < bytes; at++) sum = (sum ^ host[at]) * 16777619;
    CHECK(i % 2 == 0 ? gpu_free_async(blocks[i], stream) : gpu_free(blocks[i]));
  }
  CHECK(gpu_stream_wait(stream));
  say(sum, "checksum");
  note_driver("end");
  free(host);
  return 0;
}
