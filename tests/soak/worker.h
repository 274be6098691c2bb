// One thread's random work. Its buffers outlive the thread and its stream.
#pragma once

#include "ordering/ordered.h"

enum { SLOTS = 16, MARK = 64, MARKS = 3, GRAIN = 256 << 10 };
enum kind { PLAIN, ORDERED, PINNED };

struct buffer {
  struct range range;
  enum kind kind;
  unsigned char value;  // of MARK bytes at its start, middle and end
};

struct worker {
  unsigned seed;
  int device;
  gpu_stream stream;
  struct buffer buffers[SLOTS];
  // A buffer's marks are copied here just before its free, and compared some frees later.
  char* witnesses;
  unsigned char expected[SLOTS];
  size_t witnessed;
  size_t granted, refused, injected, compared;
};

// For pthread_create. Returns with its stream idle.
void* work_a_round(void* worker);
void free_buffers(struct worker* worker);
// Leaves the plain ones to a reset of its device, and frees those that might outlive it.
void abandon_buffers(struct worker* worker);
void stop_failures(void);
