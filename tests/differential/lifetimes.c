// Steps that change devices, streams and captures.
#include "model.h"

void step_switch_device(void) {
  if (model.vendor.leave_context && one_in(10)) {
    model.current[model.thread] = NO_DEVICE;
    CHECK(CALL(model.vendor.leave_context(), "leave-context"));
  } else {
    use_device((int)below(model.vendor.devices));
  }
}

static struct stream* any_created_stream(void) {
  return &model.streams[current_device()][FIRST_CREATED + below(STREAMS - FIRST_CREATED)];
}

// Work on blocks that have been freed may go on.
static bool settle_blocks_on(const struct stream* stream) {
  for (struct block* block = model.blocks; block < model.blocks + BLOCKS; ++block) {
    if (block->state == LIVE && block->busy_on == stream && !settle(block)) return false;
  }
  return true;
}

static void destroy(struct stream* stream) {
  // A capture ends with its stream, but HIP would keep it in another thread's list.
  if (model.vendor.is_hip && stream->is_capturing && stream->capturing_thread != model.thread)
    return;
  if (!settle_blocks_on(stream)) return;
  forget_stale_blocks();
  // HIP 5.2 spins for as long as its pool holds a freed block.
  if (model.vendor.is_hip5) {
    wait_for_device(stream->device);
    CHECK(CALL(vendor_trim_pool(stream->device), "trim-pool"));
  }
  stream->exists = stream->is_capturing = stream->is_left_invalidated = false;
  CALL(gpu_stream_destroy(stream->handle), "destroy-stream %s", stream_name(stream));
}

void step_create_or_destroy_stream(void) {
  struct stream* stream = any_created_stream();
  forget_stale_blocks();
  if (stream->exists || stream->is_left_invalidated) {
    if (one_in(4)) destroy(stream);
    return;
  }
  const bool blocks = one_in(3);
  const int code =
      CALL((blocks ? vendor_blocking_stream_create : gpu_stream_create)(&stream->handle),
           "create-stream %s blocking=%d", stream_name(stream), blocks);
  stream->exists = code == GPU_OK;
}

void destroy_streams(void) {
  for (int device = 0; device < model.vendor.devices; ++device) {
    wait_for_device(device);
    for (int i = FIRST_CREATED; i < STREAMS; ++i) {
      struct stream* stream = &model.streams[device][i];
      if (stream->exists || stream->is_left_invalidated) destroy(stream);
    }
  }
}

void step_wait(void) {
  struct stream* stream = any_stream(current_device());
  forget_stale_blocks();
  if (stream) {
    wait_for_stream(stream);
  } else if (one_in(3)) {
    CALL(vendor_trim_pool(current_device()), "trim-pool");
  } else {
    wait_for_device(current_device());
  }
}

void step_begin_capture(void) {
  struct stream* stream = any_created_stream();
  const enum gpu_capture_mode mode = (enum gpu_capture_mode)below(3);
  if (!stream->exists || (stream->is_capturing && model.vendor.is_hip)) return;
  if (!settle_blocks_on(stream)) return;
  if (CALL(gpu_capture_begin(stream->handle, mode), "begin-capture %s mode=%d", stream_name(stream),
           mode) == GPU_OK) {
    stream->is_capturing = true;
    stream->capturing_thread = model.thread;
  }
}

static void end_capture(struct stream* stream) {
  enum { WRONG_THREAD = 908 };
  stream->is_capturing = false;
  const int ended = CALL(gpu_capture_end(stream->handle), "end-capture %s", stream_name(stream));
  int status = 0;
  const int code =
      CALL(gpu_capture_status(stream->handle, &status), "capture-status %s", stream_name(stream));
  observe("status=%d", status);
  if (code == GPU_OK && status == 0) return;
  if (ended == WRONG_THREAD) {
    stream->is_capturing = true;
    return;
  }
  // HIP cannot use a stream again once its capture has been invalidated.
  if (!model.leaves_invalidated_streams || !settle_blocks_on(stream)) return destroy(stream);
  stream->exists = false;
  stream->is_left_invalidated = true;
}

void step_end_captures(void) {
  for (int device = 0; device < model.vendor.devices; ++device) {
    for (int i = FIRST_CREATED; i < STREAMS; ++i) {
      struct stream* stream = &model.streams[device][i];
      if (!stream->is_capturing) continue;
      if (stream->capturing_thread == model.thread || one_in(4)) end_capture(stream);
    }
  }
}

void step_capture_mode(void) {
  const enum gpu_capture_mode mode =
      one_in(2) ? GPU_CAPTURE_GLOBAL : (enum gpu_capture_mode)below(3);
  CALL(vendor_set_capture_mode(mode), "set-capture-mode %d", mode);
}

static bool survives_reset(enum kind kind) {
  if (model.vendor.is_hip) return kind == PINNED || kind == MANAGED;
  return kind == ORDERED && !model.avoids[VENDOR_POOL];
}

void step_reset(void) {
  const int device = current_device();
  // HIP compiles its copy kernels again after each, and would keep a destroyed capturing stream.
  if (model.avoids[RESETS] || (model.vendor.is_hip && (capture_is_open() || !one_in(10)))) return;
  for (struct block* block = model.blocks; block < model.blocks + BLOCKS; ++block) {
    if (block->state != LIVE || block->device != device) continue;
    if (!settle(block)) return;
    if (model.vendor.is_hip && block->kind == REGISTERED) free_block(block);
  }
  if (!capture_is_open()) wait_for_device(device);
  // HIP 5.2's pool would hand out the blocks that the reset has made unknown.
  if (model.vendor.is_hip5) CHECK(CALL(vendor_trim_pool(device), "trim-pool"));
  for (int i = 0; i < STREAMS; ++i) {
    struct stream* stream = &model.streams[device][i];
    if (stream->is_left_invalidated) destroy(stream);
    stream->is_capturing = false;
    // HIP goes on using a thread's destroyed stream.
    if (i >= FIRST_CREATED || (model.vendor.is_hip && i != DEFAULT_STREAM)) stream->exists = false;
  }
  forget_stale_blocks();
  CHECK(CALL(gpu_reset(), "reset"));
  // HIP makes the default stream when any call needs it, and may put its memory at a stale address.
  if (model.vendor.is_hip) wait_for_stream(&model.streams[device][DEFAULT_STREAM]);
  for (struct block* block = model.blocks; block < model.blocks + BLOCKS; ++block) {
    if (block->state == LIVE && block->device == device && !survives_reset(block->kind)) {
      block->state = UNUSED;
    }
  }
}
