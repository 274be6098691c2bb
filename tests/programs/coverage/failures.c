// Runs one workload many times, failing a different call to the driver in each.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "coverage.h"

enum { MOST_PATHS = 32, HUNG_AFTER_SECONDS = 20 };

struct trial {
  const char* function;
  int skip, code;
  char** paths;
};

// What is left to free, including what the driver would not free at the first attempt.
static struct held {
  const struct path* path;
  void* memory;
} held[4 * MOST_PATHS];
static size_t held_count;
static size_t cap;
static int errors;
static uint64_t held_at_start;

static bool succeeded(int code) {
  errors += code != GPU_OK;
  return code == GPU_OK;
}

static void use(const struct path* path, size_t bytes, bool keep) {
  void* memory = NULL;
  if (!succeeded(path->allocate(&memory, bytes))) return;
  REQUIRE(memory && held_count < COUNT(held));
  if (keep || !succeeded(path->free(memory))) held[held_count++] = (struct held){path, memory};
}

static void workload(char** names) {
  for (char** name = names; *name; name++) {
    use(path_named(*name), cap / 32, true);
    use(path_named(*name), cap / 32, false);
    use(path_named(*name), cap / 32, false);
  }
  use(path_named("plain"), cap / 16 * 7, false);
  use(path_named("plain"), cap / 16 * 10, false);  // the block before must go first
  size_t free_bytes = 0, total = 0;
  succeeded(gpu_memory_info(&free_bytes, &total));
}

static void free_held(void) {
  while (held_count > 0) {
    held_count--;
    CHECK(held[held_count].path->free(held[held_count].memory));
  }
  settle();
}

static uint64_t pinned_in_driver(void) {
  struct gpusim_counters counters;
  gpusim_read_counters(GPUSIM_PINNED_HOST, &counters);
  return counters.bytes;
}

// The two simulators put managed memory on different sides, so both sides are added up.
static void note_books(const struct trial* trial, const char* moment) {
  size_t free_bytes = 0, total = 0;
  CHECK(gpu_stream_wait(the_stream()));
  CHECK(gpu_memory_info(&free_bytes, &total));
  note(ledger(0).reserved_bytes + ledger(VRAMSHIM_PINNED_HOST).reserved_bytes, "%s/%d/%s.charged",
       trial->function, trial->skip, moment);
  note(driver_counters(0).bytes + pinned_in_driver() - held_at_start, "%s/%d/%s.driver",
       trial->function, trial->skip, moment);
}

// False if the workload made too few calls to reach the failure.
static bool run_trial(const struct trial* trial) {
  const uint64_t calls = gpusim_calls(trial->function);
  errors = 0;
  gpusim_fail(trial->function, trial->skip, 1, trial->code);
  workload(trial->paths);
  const bool reached = gpusim_calls(trial->function) - calls > (uint64_t)trial->skip;
  gpusim_fail(trial->function, 0, 0, 0);
  if (reached) {
    note(errors, "%s/%d/errors", trial->function, trial->skip);
    note_books(trial, "held");
  }
  free_held();
  if (reached) note_books(trial, "end");
  churn(cap, 1);
  settle();
  return reached;
}

static void start(void) {
  start_device(0);
  the_stream();
  held_at_start = pinned_in_driver();
}

static bool run_in_new_process(const struct trial* trial) {
  enum { NOT_REACHED = 3 };
  pid_t child = fork();
  if (child == 0) {
    alarm(HUNG_AFTER_SECONDS);
    start();
    _exit(run_trial(trial) ? 0 : NOT_REACHED);
  }
  int status = 0;
  REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_REACHED) return false;
  if (status != 0) fprintf(stderr, "failing call %d of %s\n", trial->skip, trial->function);
  CHECK(status);
  return true;
}

static char** paths_in(char** arguments) {
  while (!is(*arguments, "--")) REQUIRE(*arguments++);
  return arguments + 1;
}

// CAP CODE FUNCTION... -- PATH...
static void fail_each(char** arguments, bool (*run)(const struct trial*)) {
  for (char** function = arguments + 2; !is(*function, "--"); function++) {
    struct trial trial = {*function, 0, (int)number(arguments[1]), paths_in(arguments)};
    while (run(&trial)) trial.skip++;
  }
}

// This also reaches the calls that the shim makes only once.
void fail_in_new_processes(char** arguments) {
  cap = number(arguments[0]);
  fail_each(arguments, run_in_new_process);
}

static void use_default_stream(void) {
  struct busy_work work;
  start_work(&work, NULL, 0);
  CHECK(gpu_wait());
  while (!work.done) usleep(100);
}

// For HIP, which is slow to start.
void fail_in_one_process(char** arguments) {
  cap = number(arguments[0]);
  start();
  // What the runtime takes for itself at first use is left out of the counts.
  use_default_stream();
  workload(paths_in(arguments));
  free_held();
  held_at_start = pinned_in_driver() + driver_counters(0).bytes;
  fail_each(arguments, run_trial);
}
