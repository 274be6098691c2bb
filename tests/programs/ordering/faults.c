// Plants faults among correct calls, on several threads and streams: faults SEED COUNT
// planted|clean
//
// Each trial has a function of its own, site_N, which allocates. A planted fault prints that number
// and what a checker should say of it. With `clean`, the same calls are made without the faults.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ordered.h"

enum { THREADS = 4, STREAMS = 2, HELD = 8, ROW = 512, MOST_TRIALS = 1000 };
enum memory { PLAIN, PITCHED, ORDERED, PINNED, MANAGED };
enum fault { OVERRUN, WRITE_AFTER_FREE, DOUBLE_FREE, INTERIOR_FREE };

struct block {
  enum memory memory;
  size_t bytes;
  gpu_stream stream;
  void* pointer;
};

static unsigned seed;
static size_t trials;
static bool plants;
static char* values;  // on the device: a row of zeros, and one of 0xff
// A late write must come while its block is in quarantine, and a second free before the address
// is another block's. So other threads' frees wait meanwhile.
static pthread_rwlock_t frees = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void allocate(struct block* block) {
  size_t pitch = 0;
  const size_t rows = 1 + block->bytes / 1000;
  switch (block->memory) {
    case PITCHED:
      CHECK(gpu_alloc_pitched(&block->pointer, &pitch, block->bytes / rows, rows));
      block->bytes = pitch * rows;
      return;
    case ORDERED:
      CHECK(gpu_alloc_async(&block->pointer, block->bytes, block->stream));
      return;
    case PINNED:
      CHECK(gpu_pin(&block->pointer, block->bytes, 0));
      return;
    case MANAGED:
      CHECK(gpu_alloc_managed(&block->pointer, block->bytes));
      return;
    case PLAIN:
      CHECK(gpu_alloc(&block->pointer, block->bytes));
  }
}

// clang-format off
#define TEN(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7) DO(n##8) DO(n##9)
#define HUNDRED(DO, n) TEN(DO, n##0) TEN(DO, n##1) TEN(DO, n##2) TEN(DO, n##3) TEN(DO, n##4) \
                       TEN(DO, n##5) TEN(DO, n##6) TEN(DO, n##7) TEN(DO, n##8) TEN(DO, n##9)
#define THOUSAND(DO) HUNDRED(DO, 0) HUNDRED(DO, 1) HUNDRED(DO, 2) HUNDRED(DO, 3) HUNDRED(DO, 4) \
                     HUNDRED(DO, 5) HUNDRED(DO, 6) HUNDRED(DO, 7) HUNDRED(DO, 8) HUNDRED(DO, 9)
#define DEFINE_SITE(n) static void site_##n(struct block* block) { allocate(block); }
#define LIST_SITE(n) site_##n,
THOUSAND(DEFINE_SITE)
static void (*const sites[MOST_TRIALS])(struct block*) = {THOUSAND(LIST_SITE)};
// clang-format on

static size_t below(unsigned* state, size_t bound) { return (size_t)rand_r(state) % bound; }

// Each power of two is as likely, and so are the sizes that a device does not round.
static size_t random_size(unsigned* state, size_t most_bits) {
  const size_t power = (size_t)1 << below(state, most_bits + 1);
  return below(state, 4) == 0 ? power : power - below(state, (power + 1) / 2);
}

static struct block random_block(unsigned* state, gpu_stream stream, size_t most_bits) {
  static const enum memory kinds[] = {PLAIN, PLAIN, ORDERED, ORDERED, PITCHED, PINNED, MANAGED};
  struct block block = {kinds[below(state, COUNT(kinds))], random_size(state, most_bits), stream,
                        0};
  // Managed memory has a guard only if its last page has room for one.
  if (block.memory == MANAGED) block.bytes = below(state, 15) * 4096 + 1 + below(state, 3840);
  return block;
}

// By a copy, since ROCm 5.2 crashes in a short fill at an odd address.
static void write_to(const struct block* block, size_t offset, size_t bytes, bool ones,
                     gpu_stream stream) {
  char* start = (char*)block->pointer + offset;
  if (block->memory == PINNED) {
    memset(start, ones ? 0xff : 0, bytes);
  } else {
    CHECK(gpu_copy_async(start, values + (ones ? ROW : 0), bytes, stream));
  }
}

static int free_at(const struct block* block, size_t offset) {
  char* pointer = (char*)block->pointer + offset;
  return block->memory == PINNED    ? gpu_unpin(pointer)
         : block->memory == ORDERED ? gpu_free_async(pointer, block->stream)
                                    : gpu_free(pointer);
}

static void free_rightly(const struct block* block) {
  pthread_rwlock_rdlock(&frees);
  CHECK(free_at(block, 0));
  pthread_rwlock_unlock(&frees);
}

static void use_both_ends(const struct block* block, bool ones) {
  const size_t bytes = block->bytes < 300 ? block->bytes : 300;
  write_to(block, 0, bytes, ones, block->stream);
  write_to(block, block->bytes - bytes, bytes, ones, block->stream);
}

static void write_after_free(const struct block* block, size_t offset, gpu_stream other) {
  pthread_rwlock_wrlock(&frees);
  CHECK(free_at(block, 0));
  // The poison must be there first, or it would cover the write.
  CHECK(gpu_stream_wait(block->stream));
  if (block->memory == PINNED) CHECK(gpu_wait());
  write_to(block, offset, 1, false, other);
  CHECK(gpu_stream_wait(other));
  pthread_rwlock_unlock(&frees);
}

static void trial(size_t site, unsigned* state, const gpu_stream* streams, struct block* kept) {
  struct block block = random_block(state, streams[below(state, STREAMS)], 26);
  gpu_stream other = streams[below(state, STREAMS)];
  sites[site](&block);
  use_both_ends(&block, below(state, 2));

  enum fault fault = below(state, 4);
  if (fault == INTERIOR_FREE && block.bytes == 1) fault = OVERRUN;
  const size_t past = below(state, 2) * below(state, 256), length = 1 + below(state, 256 - past);
  const bool ones = below(state, 2);
  const size_t near_end = below(state, block.bytes < 512 * KIB ? block.bytes : 512 * KIB);
  const size_t inside = below(state, 2) ? near_end : block.bytes - 1 - near_end;
  const bool stays = below(state, 8) == 0 && block.bytes < MIB;
  if (!plants) return free_rightly(&block);

  if (fault == OVERRUN) {
    printf("%03zu,overrun,%zu,%zu,%zu\n", site, block.bytes, block.bytes + past, length);
    write_to(&block, block.bytes + past, length, ones, block.stream);
    if (!stays) return free_rightly(&block);
    // It is freed much later, or never.
    if (kept->pointer) free_rightly(kept);
    *kept = block;
  } else if (fault == WRITE_AFTER_FREE) {
    printf("%03zu,write after free,%zu,%zu,1\n", site, block.bytes, inside);
    write_after_free(&block, inside, other);
  } else if (fault == DOUBLE_FREE) {
    printf("%03zu,double free,%zu,0,0\n", site, block.bytes);
    pthread_rwlock_wrlock(&frees);
    CHECK(free_at(&block, 0));
    free_at(&block, 0);
    pthread_rwlock_unlock(&frees);
  } else {
    const size_t offset = inside > 0 ? inside : 1;
    printf("%03zu,invalid free,%zu,%zu,0\n", site, block.bytes, offset);
    pthread_rwlock_rdlock(&frees);
    const int code = free_at(&block, offset);  // HIP frees the whole block
    pthread_rwlock_unlock(&frees);
    if (code != GPU_OK) free_rightly(&block);
  }
}

static void* run_trials(void* argument) {
  const size_t thread = (size_t)argument;
  unsigned state = seed * THREADS + (unsigned)thread;
  CHECK(gpu_use(0));
  const gpu_stream streams[STREAMS] = {must_create_stream(), must_create_stream()};
  struct block held[HELD] = {0}, kept = {0};
  for (size_t site = thread; site < trials; site += THREADS) {
    struct block* correct = &held[below(&state, HELD)];
    if (correct->pointer) free_rightly(correct);
    *correct = random_block(&state, streams[below(&state, STREAMS)], 21);
    allocate(correct);
    use_both_ends(correct, below(&state, 2));
    trial(site, &state, streams, &kept);
  }
  for (size_t i = 0; i < HELD; i++) {
    if (held[i].pointer) free_rightly(&held[i]);
  }
  return NULL;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 4 && number(argv[2]) <= MOST_TRIALS);
  seed = number(argv[1]);
  trials = number(argv[2]);
  plants = is(argv[3], "planted");
  start_device(0);
  char rows[2 * ROW] = {0};
  memset(rows + ROW, 0xff, ROW);
  values = must_alloc(sizeof rows);
  CHECK(gpu_write(values, rows, sizeof rows));
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++)
    CHECK(pthread_create(&threads[i], NULL, run_trials, (void*)i));
  for (size_t i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL));
  CHECK(gpu_free(values));
  return 0;
}
