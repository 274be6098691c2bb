// Prints one line for each call, with no address in it.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "model.h"

void begin_line(const char* format, ...) {
  printf("\n%ld thread=%d device=%d ", ++model.calls, model.thread, current_device());
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  fflush(stdout);  // so that a call which crashes or hangs is on record
}

int record_code(int code) {
  printf(" -> %d", code);
  if (model.vendor.peek_at_last_error) {
    observe("last-error=%d", one_in(4) ? gpu_last_error() : model.vendor.peek_at_last_error());
  }
  for (int device = 0; device < model.vendor.devices; ++device) {
    for (int i = FIRST_CREATED; i < STREAMS; ++i) {
      struct stream* stream = &model.streams[device][i];
      int status = 0;
      if (!stream->is_capturing) continue;
      const int asked = gpu_capture_status(stream->handle, &status);
      observe("capture-%s=%d", stream_name(stream), asked == GPU_OK ? status : -asked);
    }
  }
  // The shim borrows a thread's current device, and must hand it back.
  int device = NO_DEVICE;
  if (gpu_current(&device) != GPU_OK) device = NO_DEVICE;
  if (device != current_device()) observe("now-on=%d", device);
  return code;
}

void observe(const char* format, ...) {
  putchar(' ');
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
}

void observe_number(const char* name, uint64_t value) {
  if (value == UNTOUCHED) {
    observe("%s=untouched", name);
  } else {
    observe("%s=%#" PRIx64, name, value);
  }
}

void observe_pointer(const char* name, const void* pointer, const char* base, size_t bytes) {
  const uintptr_t offset = (uintptr_t)pointer - (uintptr_t)base;
  if (base && offset <= bytes) {
    observe("%s=base+%zu", name, (size_t)offset);
  } else {
    observe("%s=%s", name,
            !pointer                          ? "null"
            : (uintptr_t)pointer == UNTOUCHED ? "untouched"
                                              : "set");
  }
}

const char* stream_name(const struct stream* stream) {
  static char name[32];
  if (!stream) return "none";
  if (stream->index == DEFAULT_STREAM) return "default";
  if (stream->index < FIRST_CREATED) return "per-thread";
  snprintf(name, sizeof name, "%d%c", stream->device, 'a' + stream->index - FIRST_CREATED);
  return name;
}
