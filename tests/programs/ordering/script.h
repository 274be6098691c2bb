// What the steps of an `ordering` script share. Each file's table lists its steps.
#pragma once

#include "ordered.h"

// Whatever a script gives a name to: a buffer, stream, pool, graph or scope.
struct thing {
  const char* name;
  void* handle;
  size_t bytes;            // of a buffer
  bool on_host;            // of a buffer
  struct busy_work* work;  // the last that held a stream
};

// Makes the thing if it is new. "null" and "per-thread" name the default streams.
struct thing* named(const char* name);
void* handle_of(const char* name);

struct thing* new_buffer(const char* name, const char* bytes);
// Prints the code as NAME, and NAME.address.
void report_buffer(const struct thing* buffer, int code);

// Each ends with a null name.
extern const struct scenario memory_steps[], stream_steps[], api_steps[], crowd_steps[];
