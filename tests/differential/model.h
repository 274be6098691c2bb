// What the generator knows. Its choices follow from the seed and from codes that it has printed,
// never from an address or a time, so two runs ask the same questions until an answer differs.
// Only the thread whose turn it is touches any of this.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "vendor.h"

enum { THREADS = 3, MAX_DEVICES = 2, BLOCKS = 40, NO_DEVICE = -1 };

// What a run can be told to leave out. docs/differences.md gives the reasons.
enum topic {
  FULL_DEVICE,
  OVERSIZED,
  TOTALS,
  WAITS,
  MARKS,
  CAPTURED_FREES,
  VENDOR_POOL,
  RESETS,
  PLACEMENT,
  TOPICS
};

// Each device has the default stream, one for each thread, and some that come and go.
enum { DEFAULT_STREAM, FIRST_PER_THREAD, FIRST_CREATED = FIRST_PER_THREAD + THREADS };
enum { STREAMS = FIRST_CREATED + 3 };

struct stream {
  gpu_stream handle;
  int device, index;
  bool exists, is_capturing;
  bool is_left_invalidated;  // no longer used, but not yet destroyed
  int capturing_thread;
  struct delay {
    struct gpu_work work;
    atomic_int unfinished;
  } delay;
};

struct block {
  enum { UNUSED, LIVE, STALE } state;
  enum kind kind;
  long name;  // the number of the call that made it
  char* base;
  size_t bytes;
  int device;
  int value;               // of its first and last bytes, or -1
  struct stream* busy_on;  // where work on it may be unfinished
  uint64_t buffer_id;      // 0 until it has been seen
};

struct model {
  struct vendor vendor;
  bool avoids[TOPICS];
  bool leaves_invalidated_streams;
  size_t device_bytes;
  long calls;
  int thread;
  int current[THREADS];
  struct stream streams[MAX_DEVICES][STREAMS];
  struct block blocks[BLOCKS];
};
extern struct model model;

// model.c
void seed_choices(uint64_t seed);
size_t below(size_t bound);
bool one_in(size_t chances);
#define ANY(array) (array)[below(COUNT(array))]
int current_device(void);
bool capture_is_open(void);
// Whether a stream-ordered allocation or free there would crash the runtime.
bool ordered_call_crashes(const struct stream* stream);
// Each gives null if there is none.
struct block* any_block(unsigned state);
struct stream* any_stream(int device);
// Must precede each call that can give out an address, even for the vendor's own use.
void forget_stale_blocks(void);
// Waits for the work on a block. Fails during a capture, where a wait may be refused.
bool settle(struct block* block);
void use_device(int device);
void wait_for_device(int device);
void wait_for_stream(struct stream* stream);

// transcript.c. A line is a call, its code, and what was then observed.
#define CALL(call, ...) (begin_line(__VA_ARGS__), record_code(call))
#define UNTOUCHED ((uintptr_t)0xabababababababab)  // what outputs hold before a call
__attribute__((format(printf, 1, 2))) void begin_line(const char* format, ...);
int record_code(int code);
__attribute__((format(printf, 1, 2))) void observe(const char* format, ...);
void observe_number(const char* name, uint64_t value);
void observe_pointer(const char* name, const void* pointer, const char* base, size_t bytes);
const char* stream_name(const struct stream* stream);

// An argument for a free or a query.
struct target {
  char* pointer;
  char* base;
  struct block* block;  // null for a pointer that the vendor never gave out
  char name[48];
};
struct target target_in(struct block* block, size_t offset);
struct target foreign_target(void);

// The steps. One that finds nothing to act on does nothing.
void step_allocate(void);
void step_graph_memory(void);
void step_free(void);
void step_bad_free(void);
void step_query(void);
void step_memory_info(void);
void step_write(void);
void step_fill(void);
void step_read(void);
void step_switch_device(void);
void step_create_or_destroy_stream(void);
void step_wait(void);
void step_begin_capture(void);
void step_end_captures(void);
void step_capture_mode(void);
void step_reset(void);

void free_block(struct block* block);
void free_everything(void);
void destroy_streams(void);
