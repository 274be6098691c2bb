// Runs each argument as one step, in order, starting on device 0:
//
//     ordering "stream s" "async a 4096 s" "hold s" "free-async a s" "let-go s"
#include "script.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WORDS = 8 };

static struct thing things[1024] = {{.name = "null"},
                                    {.name = "per-thread", .handle = GPU_PER_THREAD_STREAM}};
static pthread_mutex_t things_lock = PTHREAD_MUTEX_INITIALIZER;

struct thing* named(const char* name) {
  REQUIRE(name);
  pthread_mutex_lock(&things_lock);
  struct thing* thing = things;
  while (thing->name && !is(name, thing->name)) REQUIRE(++thing < things + COUNT(things));
  thing->name = name;
  pthread_mutex_unlock(&things_lock);
  return thing;
}

void* handle_of(const char* name) { return named(name)->handle; }

struct thing* new_buffer(const char* name, const char* bytes) {
  struct thing* buffer = named(name);
  buffer->on_host = false;
  size_t total = 0;
  if (is(bytes, "rest")) {
    CHECK(gpu_memory_info(&buffer->bytes, &total));
  } else {
    buffer->bytes = number(bytes);
  }
  note(buffer->bytes, "%s.bytes", name);
  return buffer;
}

void report_buffer(const struct thing* buffer, int code) {
  say(code, "%s", buffer->name);
  note((size_t)buffer->handle, "%s.address", buffer->name);
}

static void run_step(char** word);

// One second thread lives for the whole script, and so keeps its per-thread stream.
static sem_t step_given, step_done;
static char** given_step;
static size_t given_delay;

static void* second_thread(void* unused) {
  CHECK(gpu_use(0));
  while (sem_wait(&step_given) == 0) {
    usleep(given_delay * 1000);
    run_step(given_step);
    CHECK(sem_post(&step_done));
  }
  return unused;
}

static void give_step(char** word, size_t delay) {
  if (!given_step) {
    pthread_t thread;
    CHECK(sem_init(&step_given, 0, 0) || sem_init(&step_done, 0, 0));
    CHECK(pthread_create(&thread, NULL, second_thread, NULL));
  }
  given_step = word;
  given_delay = delay;
  CHECK(sem_post(&step_given));
}

static void later(char** word) { give_step(word + 1, number(word[0])); }

static void join(char** word) {
  (void)word;
  CHECK(sem_wait(&step_done));
}

static void elsewhere(char** word) {
  give_step(word, 0);
  join(word);
}

static void use(char** word) { start_device((int)number(word[0])); }
static void sleep_for(char** word) { usleep(number(word[0]) * 1000); }
static void calls(char** word) { note(gpusim_calls(word[1]), "%s", word[0]); }

static const struct scenario general_steps[] = {
    {"later", later},          // MILLISECONDS STEP...: start it on the second thread
    {"join", join},            // wait for that step
    {"elsewhere", elsewhere},  // STEP...: run it on the second thread, and wait
    {"use", use},              // DEVICE
    {"sleep", sleep_for},      // MILLISECONDS
    {"calls", calls},          // LABEL FUNCTION: how often the simulator has seen it
    {NULL, NULL},
};

static void run_step(char** word) {
  const struct scenario* const tables[] = {general_steps, memory_steps, stream_steps, api_steps,
                                           crowd_steps};
  for (size_t i = 0; i < COUNT(tables); i++) {
    for (const struct scenario* step = tables[i]; step->name; step++) {
      if (!is(word[0], step->name)) continue;
      step->run(word + 1);
      return;
    }
  }
  give_up(-1, word[0], __FILE__, __LINE__);
}

int main(int argc, char** argv) {
  static char* words[4096][MOST_WORDS];  // kept, since things are named by them
  REQUIRE((size_t)argc < COUNT(words));
  start_device(0);
  for (int i = 1; i < argc; i++) {
    char* rest = strdup(argv[i]);
    REQUIRE(rest);
    for (size_t n = 0; n + 1 < MOST_WORDS; n++) words[i][n] = strsep(&rest, " ");
    run_step(words[i]);
  }
  return 0;
}
