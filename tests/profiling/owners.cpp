// Allocates from known places. Tests find a line by the comment at its end.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

extern "C" {
#include "common/gpu.h"
}

namespace {

constexpr size_t mib = 1 << 20;
gpu_functions gpu;
volatile int after_call;  // written so that no call becomes a jump

void say(const char* name, long value) { dprintf(STDOUT_FILENO, "%s=%ld\n", name, value); }

}  // namespace

namespace model {

[[gnu::always_inline]] inline void* take(size_t bytes) {
  void* pointer = nullptr;
  after_call = gpu.alloc(&pointer, bytes);  // take
  return pointer;
}

template <class Element>
struct Layer {
  [[gnu::noinline]] static void* grow(size_t count) {
    return take(count * sizeof(Element));  // grow
  }
};

template <int... numbers>
[[gnu::noinline]] void with_a_long_name() {
  take(mib);
}

}  // namespace model

// As clang names an OpenMP region.
[[gnu::noinline]] void region() asm(".omp_outlined.");
void region() {
  model::take(mib);  // region
}

// Calls a function from code without unwind tables, as a JIT's is, with any frame pointer.
extern "C" void call_with_frame(void (*function)(), void* frame);
#ifdef __aarch64__
asm(".pushsection .text; call_with_frame: stp x29, x30, [sp, -16]!; mov x29, x1; blr x0;"
    "ldp x29, x30, [sp], 16; ret; .popsection");
#else
asm(".pushsection .text; call_with_frame: push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret;"
    ".popsection");
#endif

namespace {

using model::take;

[[gnu::noinline]] void* descend(int levels, size_t bytes) {
  void* pointer = levels == 0 ? take(bytes) : descend(levels - 1, bytes);
  after_call = 0;
  return pointer;
}

// Each path makes another stack.
[[gnu::noinline]] void branch(unsigned path, int levels, bool keep) {
  if (levels == 0) {
    void* pointer = take((path + 1) * mib);
    if (!keep) gpu.free(pointer);
    return;
  }
  const unsigned bit = 1U << (levels - 1);
  if ((path & bit) != 0) {
    branch(keep ? path : path - bit, levels - 1, keep);
    after_call = 1;
  } else {
    branch(path, levels - 1, keep);
    after_call = 2;
  }
}

void leak(char**) {
  for (int i = 0; i < 3; i++) model::Layer<float>::grow(4 * mib);  // floats
  model::Layer<char>::grow(2 * mib);                               // chars
  gpu.free(model::Layer<short>::grow(64 * mib));
  after_call = 0;
}

// The first that it keeps is a hit, and the second a miss.
[[gnu::noinline]] void reuse(char** /*unused*/) {
  for (int round = 0; round < 3; ++round) after_call = gpu.free(take(2 * mib));
  const volatile int count = 2;                            // so that both come from one call
  for (int kept = 0; kept < count; ++kept) take(2 * mib);  // kept
}

void refuse(char** arguments) {
  leak(arguments);
  say("refused", model::Layer<double>::grow(1024 * mib) == nullptr);  // doubles
  _exit(0);
}

void small_stack(char**) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 32 << 10);
  const auto run = [](void*) -> void* {
    gpu_use(0);
    refuse(nullptr);
    return nullptr;
  };
  pthread_t worker{};
  pthread_create(&worker, &attributes, run, nullptr);
  pthread_join(worker, nullptr);
}

void reset(char** arguments) {
  leak(arguments);
  gpu_reset();
}

void deep(char** arguments) { descend(atoi(arguments[0]), mib); }

void eight(char**) {
  for (unsigned path = 0; path < 8; path++) branch(path, 3, true);
}

void too_many(char**) {
  for (unsigned path = 0; path < 1 << 17; path++) branch(path, 17, false);
  take(mib);
}

void outlined(char**) { region(); }

void long_name(char**) {
  constexpr int n = 1000000000;
  model::with_a_long_name<n, n, n, n, n, n, n, n, n, n, n, n>();
}

// Each keeps one block and hands another to the main thread. None simply returns.
void* work(void* cancel) {
  struct Unwound {
    ~Unwound() { say("unwound", 1); }
  } unwound;
  gpu_use(0);
  for (int i = 0; i < 200; i++) gpu.free(descend(i % 20, mib));
  try {
    throw model::Layer<int>::grow(mib);
  } catch (void*) {
    say("caught", 1);
  }
  if (cancel != nullptr) {
    pthread_cancel(pthread_self());
    pthread_testcancel();
  }
  pthread_exit(model::Layer<long>::grow(mib));
}

void threads(char**) {
  pthread_t workers[20];
  for (size_t i = 0; i < 20; i++) {
    pthread_create(&workers[i], nullptr, work, i % 2 == 0 ? workers : nullptr);
  }
  for (const pthread_t worker : workers) {
    void* result = nullptr;
    pthread_join(worker, &result);
    if (result != PTHREAD_CANCELED) gpu.free(result);
  }
}

void take_one() { take(mib); }

void use_and_take() {
  gpu_use(0);
  take(mib);  // use
}

void standard_thread(char**) { std::thread(use_and_take).join(); }

// Arguments: pairs of a file and its function. Each is closed before the next is opened.
void plugins(char** arguments) {
  char* folder = getcwd(nullptr, 0);
  void* first = nullptr;
  for (; *arguments != nullptr; arguments += 2) {
    after_call = chdir(folder);
    void* plugin = dlopen(arguments[0], RTLD_NOW);
    void* relay = dlsym(plugin, arguments[1]);
    if (first == nullptr) first = relay;
    say("same_address", relay == first);
    after_call = chdir("/");
    reinterpret_cast<int (*)(void (*)())>(relay)(take_one);  // relay
    say("closed", dlclose(plugin));
  }
  free(folder);
}

// Arguments: a plugin, its function, and the file that takes its place.
void replaced(char** arguments) {
  void* relay = dlsym(dlopen(arguments[0], RTLD_NOW), arguments[1]);
  reinterpret_cast<int (*)(void (*)())>(relay)(take_one);
  say("renamed", rename(arguments[2], arguments[0]));
}

void forks(char** arguments) {
  leak(arguments);
  if (fork() == 0) exit(dlclose(dlopen(arguments[0], RTLD_NOW)));
  int status = -1;
  wait(&status);
  say("child", status);
}

bool is_pipe(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 && S_ISFIFO(status.st_mode);
}

// Its own file takes the place of any pipe, as after closing all descriptors and opening others.
void descriptors(char**) {
  close(STDIN_FILENO);
  gpu.free(take(mib));
  const int own = open("own", O_RDWR);
  say("stdin_is_pipe", is_pipe(STDIN_FILENO));
  for (int file = STDERR_FILENO + 1; file < 64; file++) {
    if (is_pipe(file)) dup2(own, file);
  }
  std::thread(use_and_take).join();
  say("position", lseek(own, 0, SEEK_CUR));
}

void cancel_pending(char**) {
  const auto run = [](void*) -> void* {
    gpu_use(0);
    pthread_cancel(pthread_self());
    void* pointer = take(mib);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    return pointer;
  };
  gpu.free(take(mib));
  pthread_t worker{};
  void* result = nullptr;
  pthread_create(&worker, nullptr, run, nullptr);
  pthread_join(worker, &result);
  say("allocated", result != nullptr && result != PTHREAD_CANCELED);
}

void wild_frames(char**) {
  void* forbidden = mmap(nullptr, mib, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* frames[] = {forbidden, static_cast<char*>(forbidden) + 1, reinterpret_cast<void*>(8)};
  for (void* frame : frames) call_with_frame(take_one, frame);
}

void errors(char**) {
  gpu.free(take(mib));
  say("no_dlerror", dlerror() == nullptr);
  dlopen("/no/such/library.so", RTLD_NOW);
  errno = EDOM;
  descend(3, mib);
  say("errno", errno);
  say("own_dlerror", dlerror() != nullptr);
}

}  // namespace

int main(int count, char** arguments) {
  const struct {
    const char* name;
    void (*run)(char**);
  } scenarios[] = {{"leak", leak},
                   {"refuse", refuse},
                   {"reuse", reuse},
                   {"small-stack", small_stack},
                   {"reset", reset},
                   {"deep", deep},
                   {"eight", eight},
                   {"too-many", too_many},
                   {"long-name", long_name},
                   {"threads", threads},
                   {"std-thread", standard_thread},
                   {"plugins", plugins},
                   {"replaced", replaced},
                   {"fork", forks},
                   {"descriptors", descriptors},
                   {"cancel-pending", cancel_pending},
                   {"wild-frames", wild_frames},
                   {"region", outlined},
                   {"errors", errors}};
  if (count < 2 || gpu_use(0) != GPU_OK) return 2;
  gpu = gpu_find_functions("dlsym");
  for (const auto& scenario : scenarios) {
    if (strcmp(arguments[1], scenario.name) != 0) continue;
    scenario.run(arguments + 2);  // main
    return 0;
  }
  return 2;
}
