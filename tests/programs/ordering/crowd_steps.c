// Steps with many streams at once.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "script.h"

enum { MEMBERS = 64, BYTES = 4096, SPOILED = 0xee };

static struct member {
  gpu_stream stream;
  void* buffer;
  void* result;
  struct busy_work gate;
} members[MEMBERS];

static pthread_barrier_t barrier;
static bool records;
static atomic_int wrong, reused_early;

static void run_threads(size_t count, void* (*body)(void*)) {
  pthread_t threads[MEMBERS];
  CHECK(pthread_barrier_init(&barrier, NULL, count));
  for (size_t i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, body, (void*)i));
  for (size_t i = 0; i < count; i++) CHECK(pthread_join(threads[i], NULL));
}

static void expect(void* pointer, size_t value) {
  unsigned char data[BYTES];
  CHECK(gpu_read(data, pointer, BYTES));
  size_t right = 0;
  while (right < BYTES && data[right] == value) right++;
  wrong += right < BYTES;
}

static size_t neighbour(size_t i) { return (i + 1) % MEMBERS; }

static void write_own(size_t i) {
  struct member* own = &members[i];
  CHECK(gpu_alloc_async(&own->buffer, BYTES, own->stream));
  CHECK(gpu_fill_async(own->buffer, (int)i + 1, BYTES, own->stream));
  CHECK(gpu_stream_wait(own->stream));
}

static void read_neighbours(size_t i) {
  struct member* own = &members[i];
  void* theirs = members[neighbour(i)].buffer;
  start_work(&own->gate, own->stream, UNTIL_RELEASED);
  CHECK(gpu_copy_async(own->result, theirs, BYTES, own->stream));
  if (records) CHECK(vramshim_record_stream(theirs, own->stream));
}

// No read has run yet, so no buffer may be handed out again.
static void replace_own(size_t i) {
  struct member* own = &members[i];
  void* fresh = NULL;
  CHECK(gpu_free_async(own->buffer, own->stream));
  CHECK(gpu_alloc_async(&fresh, BYTES, own->stream));
  CHECK(gpu_fill_async(fresh, SPOILED, BYTES, own->stream));
  for (size_t other = 0; other < MEMBERS; other++) reused_early += fresh == members[other].buffer;
  REQUIRE(!own->gate.done);
}

static void (*const phases[])(size_t) = {write_own, read_neighbours, replace_own};

static void* run_phases(void* index) {
  CHECK(gpu_use(0));
  for (size_t phase = 0; phase < COUNT(phases); phase++) {
    phases[phase]((size_t)index);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

static void neighbours(char** word) {
  records = is(word[1], "recorded");
  for (size_t i = 0; i < MEMBERS; i++) {
    members[i].stream = must_create_stream();
    members[i].result = must_alloc(BYTES);
  }
  if (is(word[0], "threads")) {
    run_threads(MEMBERS, run_phases);
  } else {
    for (size_t n = 0; n < COUNT(phases) * MEMBERS; n++) phases[n / MEMBERS](n % MEMBERS);
  }
  // From the last, so that each owner writes before its reader reads. HIP runs all callbacks on one
  // thread, so there the gates cannot open in an order of our choosing.
  for (size_t i = MEMBERS; i-- > 0;) {
    members[i].gate.released = true;
    if (gpu_api == VRAMSHIM_CUDA) CHECK(gpu_stream_wait(members[i].stream));
  }
  CHECK(gpu_wait());
  for (size_t i = 0; i < MEMBERS; i++) expect(members[i].result, neighbour(i) + 1);
  say(wrong, "wrong");
  say(reused_early, "reused_early");
}

static void dawdle(struct gpu_work* work) {
  (void)work;
  usleep(200);
}

// Each buffer is freed while its stream has yet to read it.
static void* use_own_stream(void* index) {
  enum { ROUNDS = 10, BATCH = 4 };
  static struct gpu_work delay = {dawdle};
  CHECK(gpu_use(0));
  gpu_stream stream = members[(size_t)index].stream;
  char* results = must_alloc((size_t)BATCH * BYTES);
  unsigned seed = (size_t)index;
  pthread_barrier_wait(&barrier);
  for (int round = 0; round < ROUNDS; round++) {
    const size_t first_value = 1 + (size_t)index * 2 * BATCH + (size_t)(round % 2) * BATCH;
    for (size_t i = 0; i < BATCH; i++) {
      void* buffer = NULL;
      const size_t bytes = (size_t)BYTES << rand_r(&seed) % 3;
      CHECK(gpu_alloc_async(&buffer, bytes, stream));
      CHECK(gpu_fill_async(buffer, (int)(first_value + i), bytes, stream));
      CHECK(gpu_enqueue(stream, &delay));
      CHECK(gpu_copy_async(results + i * BYTES, buffer, BYTES, stream));
      CHECK(gpu_free_async(buffer, stream));
    }
    CHECK(gpu_stream_wait(stream));
    for (size_t i = 0; i < BATCH; i++) expect(results + i * BYTES, first_value + i);
  }
  return NULL;
}

static void own_streams(char** word) {
  const size_t count = number(word[0]);
  REQUIRE(count <= 16);
  for (size_t i = 0; i < count; i++) members[i].stream = must_create_stream();
  run_threads(count, use_own_stream);
  say(wrong, "wrong");
}

const struct scenario crowd_steps[] = {
    {"neighbours", neighbours},    // alone | threads, then: recorded | unrecorded
    {"own-streams", own_streams},  // THREADS
    {NULL, NULL},
};
