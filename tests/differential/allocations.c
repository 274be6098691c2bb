// Steps that allocate.
#include "model.h"

enum { REGISTERED_BYTES = 4 * 4096 };

static const struct allocator* any_allocator(void) {
  for (;;) {
    const struct allocator* one = &model.vendor.allocators[below(model.vendor.allocator_count)];
    if ((int)below(10) < one->weight) return one;
  }
}

// Sizes recur, or nearly, so that blocks are reused both with slack and without.
static size_t usual_size(enum kind kind) {
  static const size_t small[] = {1, 100, 512, 4096, 5000, 12 * KIB};
  static const size_t large[] = {64 * KIB, 100000, MIB, MIB + 1, 3 * MIB};
  const bool stays_small = kind == REGISTERED || kind == MANAGED;
  const size_t size = stays_small || !one_in(3) ? ANY(small) : ANY(large);
  return one_in(3) ? size - below(size / 2 + 1) : size;
}

static size_t odd_size(enum kind kind) {
  static const size_t sizes[] = {0,       0, (size_t)1 << 60, SIZE_MAX - 2 * MIB, SIZE_MAX - 100,
                                 SIZE_MAX};
  const size_t size = ANY(sizes);
  // HIP does not check these for overflow, or would try to pin them.
  if (kind == REGISTERED || (model.vendor.is_hip && kind == ARRAY)) return 0;
  // The shim lets the vendor refuse any other request that is larger than the device.
  if (kind == MANAGED && model.avoids[OVERSIZED]) return 0;
  if (model.vendor.is_hip && kind != PLAIN && size) return (size_t)1 << 50;
  return size;
}

static void choose_size(struct request* request, enum kind kind) {
  static const size_t widths[] = {1, 100, 256, 500, 512, 1000};
  static const size_t heights[] = {1, 2, 7, 64};
  if (kind == PITCHED || kind == ARRAY) {
    request->bytes = ANY(widths);
    request->height = one_in(30) ? 0 : ANY(heights);
  } else if (kind == PLAIN && !model.avoids[FULL_DEVICE] && one_in(8)) {
    // Three fit, with room for all the small blocks. A fourth does not.
    request->bytes = model.device_bytes / 100 * 26 + below(3) * 4 * MIB;
  } else {
    request->bytes = usual_size(kind);
  }
  if (one_in(20)) request->bytes = odd_size(kind);
}

static struct stream* stream_to_allocate_on(void) {
  struct stream* stream = any_stream((int)below(model.vendor.devices));
  if (!stream || stream->is_capturing) return NULL;
  return ordered_call_crashes(stream) ? NULL : stream;
}

static int overlaps(const struct block* block) {
  int count = 0;
  for (const struct block* other = model.blocks; other < model.blocks + BLOCKS; ++other) {
    count += other != block && other->state == LIVE && other->kind != ARRAY &&
             other->base < block->base + block->bytes && block->base < other->base + other->bytes;
  }
  return count;
}

void step_allocate(void) {
  static _Alignas(4096) char to_register[BLOCKS][REGISTERED_BYTES];
  forget_stale_blocks();
  struct block* block = any_block(UNUSED);
  const struct allocator* allocator = any_allocator();
  const enum kind kind = allocator->kind;
  struct stream* stream = kind == ORDERED ? stream_to_allocate_on() : NULL;
  if (!block || (kind == ORDERED && !stream)) return;
  if (model.avoids[PLACEMENT] && (kind == MANAGED || kind == ARRAY)) return;
  // ROCm 7 may refuse this during a capture, but it is not asked for what spills.
  if (model.avoids[PLACEMENT] && kind == ORDERED && model.vendor.is_hip7 && capture_is_open())
    return;

  void* pointer = kind == REGISTERED ? to_register[block - model.blocks] : (void*)UNTOUCHED;
  size_t pitch = UNTOUCHED;
  struct request request = {.output = &pointer, .pitch = &pitch};
  request.flags = allocator->flags[one_in(15) ? 3 : below(3)];
  if (model.avoids[PLACEMENT] && kind == PLAIN) request.flags = 0;
  if (model.avoids[PLACEMENT] && kind == PITCHED && model.vendor.is_hip)
    request.flags = allocator->flags[0];
  request.stream = stream ? stream->handle : NULL;
  request.device = stream ? stream->device : current_device();
  choose_size(&request, kind);
  // HIP 5.2 crashes on a null array or pitch.
  if (one_in(40) && !(model.vendor.is_hip5 && kind == ARRAY)) request.output = NULL;
  if (kind == PITCHED && one_in(40) && !model.vendor.is_hip5) request.pitch = NULL;
  // HIP 5.2 reports success with no memory, which the shim turns into "out of memory".
  if (model.vendor.is_hip5 && kind == ORDERED && request.bytes > GIB) return;

  const int code = CALL(allocator->call(&request), "%s bytes=%zu height=%zu flags=%#x stream=%s%s",
                        allocator->name, request.bytes, request.height, request.flags,
                        stream_name(stream), request.output && request.pitch ? "" : " null-output");
  observe_pointer("pointer", pointer, NULL, 0);
  if (code != GPU_OK || !pointer || !request.output) return;
  if (kind == PITCHED) observe_number("pitch", pitch);

  const size_t bytes = kind == PITCHED ? pitch * request.height : request.bytes;
  *block = (struct block){LIVE, kind, model.calls, pointer, bytes, request.device, -1, stream, 0};
  if (kind == ARRAY) return;
  observe("misaligned=%d overlaps=%d", (uintptr_t)pointer % 256 != 0, overlaps(block));
}

// On a capturing stream these calls make graph nodes, whose memory the model does not follow.
void step_graph_memory(void) {
  struct stream* stream = any_stream(current_device());
  if (!stream || !stream->is_capturing) return;
  const struct allocator* allocator = model.vendor.allocators;
  const struct releaser* releaser = model.vendor.releasers;
  while (allocator->kind != ORDERED) ++allocator;
  while (releaser->kind != ORDERED) ++releaser;

  forget_stale_blocks();
  void* pointer = NULL;
  const struct request request = {
      .output = &pointer, .bytes = usual_size(ORDERED), .stream = stream->handle};
  const int code = CALL(allocator->call(&request), "%s bytes=%zu captured-on=%s", allocator->name,
                        request.bytes, stream_name(stream));
  if (code != GPU_OK) return;
  CALL(releaser->call(pointer, stream->handle), "%s graph-memory", releaser->name);
}
