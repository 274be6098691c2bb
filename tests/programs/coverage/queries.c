// What the program is told about pointers: live, freed, foreign, and across resets and threads.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "coverage.h"

static bool is_unknown(void* pointer) { return look_up(pointer).code != GPU_OK; }

static bool is_new_id(uint64_t id) {
  static uint64_t seen[512];
  static size_t count;
  for (size_t i = 0; i < count; i++) {
    if (seen[i] == id) return false;
  }
  REQUIRE(count < COUNT(seen));
  seen[count++] = id;
  return true;
}

static void query_one(const struct path* path, int device, size_t bytes) {
  char name[64], label[96];
  snprintf(name, sizeof name, "%s.%d.%zu", path->name, device, bytes);
  char *neighbour = NULL, *base = NULL;
  CHECK(gpu_use(device));
  CHECK(path->allocate((void**)&neighbour, bytes));
  // A larger block goes idle first, so that the one we ask about has slack and a past.
  CHECK(path->allocate((void**)&base, bytes + bytes / 4));
  say(is_new_id(look_up(base).buffer_id), "%s.earlier.id_is_new", name);
  CHECK(path->free(base));
  CHECK(path->allocate((void**)&base, bytes));
  const uint64_t id = look_up(base).buffer_id;
  say(is_new_id(id), "%s.id_is_new", name);

  const size_t offsets[] = {0, bytes / 2, bytes - 1};
  for (size_t i = 0; i < COUNT(offsets); i++) {
    CHECK(gpu_use(i == 1 ? 1 - device : device));
    struct pointer_facts facts = look_up(base + offsets[i]);
    say(facts.base == base && facts.size == bytes && facts.device == device &&
            facts.buffer_id == id,
        "%s.%zu.is_exact", name, i);
    snprintf(label, sizeof label, "%s.%zu", name, i);
    describe(label, base + offsets[i]);
  }
  struct pointer_facts beyond = look_up(base + bytes);
  note(beyond.code != GPU_OK || beyond.base == base + bytes, "%s.end_is_outside", name);

  CHECK(path->free(base));
  say(is_unknown(base) && is_unknown(base + bytes - 1), "%s.freed_is_unknown", name);
  snprintf(label, sizeof label, "%s.freed", name);
  describe(label, base + bytes / 2);
  CHECK(path->free(neighbour));
}

void query_allocations(char** arguments) {
  (void)arguments;
  const size_t sizes[] = {1, 1000, 64 * KIB, 3 * MIB + 5};
  for (const struct path* path = queried_paths; path->name; path++) {
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) query_one(path, (int)(i % 2), sizes[i / 2]);
  }
  char* foreign = malloc(100);
  describe("malloc", foreign);
  free(foreign);
  describe("null", NULL);
}

void query_after_reset(char** arguments) {
  (void)arguments;
  char *live[2], *pinned[2], *freed[2];
  for (int device = 1; device >= 0; device--) {
    CHECK(gpu_use(device));
    live[device] = must_alloc(1000);
    CHECK(path_named("pinned")->allocate((void**)&pinned[device], 1000));
    freed[device] = must_alloc(MIB);
    CHECK(gpu_free(freed[device]));
  }
  const uint64_t id = look_up(live[1]).buffer_id;
  CHECK(gpu_reset());
  say(is_unknown(live[0]) && is_unknown(freed[0]), "forgotten");
  say(look_up(live[1]).size == 1000 && look_up(live[1]).buffer_id == id, "other_is_kept");
  for (int device = 0; device < 2; device++) {
    describe(device ? "live.1" : "live.0", live[device] + 999);
    describe(device ? "pinned.1" : "pinned.0", pinned[device] + 999);
    describe(device ? "freed.1" : "freed.0", freed[device]);
  }
  say((long long)look_up(must_alloc(700)).size, "new_size");
}

static atomic_int wrong_answers, threads_at_work;

static void expect(char* base, size_t bytes, int device, size_t offset) {
  struct pointer_facts facts = look_up(base + offset);
  wrong_answers += facts.base != base || facts.size != bytes || facts.device != device;
}

// With the HIP 5.2 runtime alone, a free can erase the record of an allocation that another thread
// has just been given at that address. Queries still race with both calls.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static bool takes_turns;

static void* make_query_and_free(void* first_device) {
  char* held[1000];
  const int first = *(int*)first_device;
  for (int i = 0; i < 1000; i++) {
    CHECK(gpu_use((first + i) % 2));
    if (takes_turns) pthread_mutex_lock(&turn);
    held[i] = must_alloc(i + 1);
    if (takes_turns) pthread_mutex_unlock(&turn);
    expect(held[i], i + 1, (first + i) % 2, i);
  }
  for (int i = 0; i < 1000; i++) {
    expect(held[i], i + 1, (first + i) % 2, i / 2);
    if (takes_turns) pthread_mutex_lock(&turn);
    CHECK(gpu_free(held[i]));
    if (takes_turns) pthread_mutex_unlock(&turn);
  }
  threads_at_work--;
  return NULL;
}

// [take-turns]
void query_from_threads(char** arguments) {
  takes_turns = is(arguments[0], "take-turns");
  CHECK(gpu_use(0));
  char* watched = must_alloc(777);
  const uint64_t id = look_up(watched).buffer_id;
  pthread_t threads[4];
  int first_devices[] = {0, 1, 0, 1};
  threads_at_work = COUNT(threads);
  for (size_t i = 0; i < COUNT(threads); i++) {
    CHECK(pthread_create(&threads[i], NULL, make_query_and_free, &first_devices[i]));
  }
  for (int i = 0; i < 1000000 || threads_at_work > 0; i++) {
    struct pointer_facts facts = look_up(watched + 500);
    wrong_answers += facts.base != watched || facts.size != 777 || facts.buffer_id != id;
  }
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL));
  say(wrong_answers, "wrong");
}

void query_a_million(char** arguments) {
  (void)arguments;
  static char* held[1000000];
  CHECK(gpu_use(0));
  for (size_t i = 0; i < COUNT(held); i++) held[i] = must_alloc(i % 500 + 1);
  for (size_t i = 0; i < COUNT(held); i++) expect(held[i], i % 500 + 1, 0, i % 500);
  say(wrong_answers, "wrong");
}
