#include "live_set.h"

#include <pthread.h>

static struct range live[256];
static size_t count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void add_live(struct range range) {
  REQUIRE((size_t)range.base % (gpu_api == VRAMSHIM_CUDA ? 512 : 4096) == 0);
  const struct range chunk = driver_range(range.base);
  REQUIRE(range.base + range.bytes <= chunk.base + chunk.bytes);

  pthread_mutex_lock(&lock);
  for (const struct range* other = live; other < live + count; other++) {
    REQUIRE(range.base + range.bytes <= other->base || other->base + other->bytes <= range.base);
  }
  REQUIRE(count < COUNT(live));
  live[count++] = range;
  pthread_mutex_unlock(&lock);
}

void remove_live(struct range range) {
  pthread_mutex_lock(&lock);
  size_t i = 0;
  while (live[i].base != range.base) REQUIRE(++i < count);
  live[i] = live[--count];
  pthread_mutex_unlock(&lock);
}
