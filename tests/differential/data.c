// Steps that write and read a block's first and last bytes, on the block's own device.
#include <string.h>
#include <unistd.h>

#include "model.h"

enum { EDGE = 64 };

static size_t edge_bytes(const struct block* block) {
  return block->bytes < EDGE ? block->bytes : EDGE;
}

static size_t edge_offset(const struct block* block, int edge) {
  return edge == 0 ? 0 : block->bytes - edge_bytes(block);
}

static bool is_on_host(const struct block* block) {
  return block->kind == PINNED || block->kind == REGISTERED;
}

static struct block* block_with_data(void) {
  struct block* block = any_block(LIVE);
  if (!block || block->kind == ARRAY || capture_is_open()) return NULL;
  // On HIP 5.2 finished work can hold memory past its free, and then what fits depends on timing.
  const bool fills_device = !model.avoids[FULL_DEVICE] && block->bytes > model.device_bytes / 4;
  if (model.vendor.is_hip5 && fills_device) return NULL;
  if (block->device != current_device()) use_device(block->device);
  forget_stale_blocks();
  return block;
}

void step_write(void) {
  struct block* block = block_with_data();
  if (!block || !settle(block)) return;
  char bytes[EDGE];
  block->value = (int)below(256);
  memset(bytes, block->value, sizeof bytes);
  for (int edge = 0; edge < 2; ++edge) {
    const struct target target = target_in(block, edge_offset(block, edge));
    if (is_on_host(block)) {
      memcpy(target.pointer, bytes, edge_bytes(block));
      continue;
    }
    CHECK(CALL(gpu_write(target.pointer, bytes, edge_bytes(block)), "write %s", target.name));
    // The call may return once the bytes are staged.
    block->busy_on = &model.streams[block->device][DEFAULT_STREAM];
  }
}

static void run_delay(struct gpu_work* work) {
  usleep(500);
  --((struct delay*)work)->unfinished;
}

// Behind a delay, a fill lands late enough to spoil a block that was handed on too early.
void step_fill(void) {
  struct block* block = block_with_data();
  if (!block || block->kind == REGISTERED) return;
  struct stream* stream = any_stream(block->device);
  if (!stream || (block->busy_on != stream && !settle(block))) return;
  if (one_in(3)) {
    stream->delay.work.run = run_delay;
    ++stream->delay.unfinished;
    CHECK(CALL(gpu_enqueue(stream->handle, &stream->delay.work), "delay %s", stream_name(stream)));
  }
  block->value = (int)below(256);
  block->busy_on = stream;
  for (int edge = 0; edge < 2; ++edge) {
    const struct target target = target_in(block, edge_offset(block, edge));
    CHECK(CALL(vendor_fill(target.pointer, block->value, edge_bytes(block), stream->handle),
               "fill %s stream=%s", target.name, stream_name(stream)));
  }
  if (one_in(2)) free_block(block);
}

void step_read(void) {
  struct block* block = block_with_data();
  if (!block || block->value < 0 || !settle(block)) return;
  for (int edge = 0; edge < 2; ++edge) {
    const struct target target = target_in(block, edge_offset(block, edge));
    unsigned char bytes[EDGE];
    const size_t count = edge_bytes(block);
    CHECK(CALL(is_on_host(block) ? (memcpy(bytes, target.pointer, count), GPU_OK)
                                 : gpu_read(bytes, target.pointer, count),
               "read %s", target.name));
    int wrong = 0;
    for (size_t i = 0; i < count; ++i) wrong += bytes[i] != block->value;
    observe("wrong-bytes=%d", wrong);
  }
}
