#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static struct test_case {
  const char* name;
  void (*run)(void);
  const char* report;
} cases[64];
static int case_count;

void add_case(const char* name, void (*run)(void), const char* report) {
  CHECK(case_count < (int)(sizeof cases / sizeof *cases));
  cases[case_count++] = (struct test_case){name, run, report};
}

void equal(long long actual, long long expected, const char* text, const char* file, int line) {
  if (actual == expected) return;
  fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, actual, expected);
  _exit(1);
}

CUcontext use_device(int device) {
  CUcontext context;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, device));
  OK(cuCtxSetCurrent(context));
  return context;
}

CUstream new_stream(unsigned flags) {
  CUstream stream;
  OK(cuStreamCreate(&stream, flags));
  return stream;
}

CUdeviceptr allocate(size_t size) {
  CUdeviceptr address;
  OK(cuMemAlloc(&address, size));
  return address;
}

unsigned first_word(CUdeviceptr address) {
  unsigned word;
  OK(cuMemcpyDtoH(&word, address, sizeof word));
  return word;
}

struct gpusim_counters counters(int device) {
  struct gpusim_counters result;
  gpusim_read_counters(device, &result);
  return result;
}

void expect_success_of(int child) {
  int status;
  EQUAL(waitpid(child, &status, 0), child);
  EQUAL(status, 0);
}

static void wait_at(void* gate) { sem_wait(gate); }

sem_t* hold(CUstream stream) {
  static sem_t gates[128];
  static int used;
  sem_t* gate = &gates[used++];
  sem_init(gate, 0, 0);
  OK(cuLaunchHostFunc(stream, wait_at, gate));
  return gate;
}

static void* post_after_pause(void* gate) {
  usleep(20000);
  sem_post(gate);
  return NULL;
}

void release_soon(sem_t* gate) {
  pthread_t thread;
  EQUAL(pthread_create(&thread, NULL, post_after_pause, gate), 0);
  pthread_detach(thread);
}

static int passes(const struct test_case* test) {
  FILE* log = tmpfile();
  CHECK(log);
  const pid_t child = fork();
  if (child == 0) {
    dup2(fileno(log), STDERR_FILENO);
    alarm(60);
    test->run();
    exit(0);
  }
  int status;
  EQUAL(waitpid(child, &status, 0), child);
  char text[8192] = "";
  CHECK(pread(fileno(log), text, sizeof text - 1, 0) >= 0);
  fclose(log);
  const int aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
  const int passed = test->report ? aborted && strstr(text, test->report) : status == 0;
  printf("%s %s\n%s", passed ? "ok    " : "FAILED", test->name, passed ? "" : text);
  fflush(stdout);
  return passed;
}

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  setenv("GPUSIM_MEMORY", "268435456", 1);
  unsetenv("GPUSIM_DEVICES");
  unsetenv("CUDA_VISIBLE_DEVICES");
  int failures = 0;
  for (int i = 0; i < case_count; ++i) failures += !passes(&cases[i]);
  return failures != 0 || case_count == 0;
}
