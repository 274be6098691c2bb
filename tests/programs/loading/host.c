// A program that links no GPU library, and uses the dynamic loader in awkward ways.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>

#include "common/scenario.h"

static void* must_open(const char* path, int flags) {
  void* library = dlopen(path, RTLD_NOW | flags);
  if (!library) fprintf(stderr, "%s\n", dlerror());
  REQUIRE(library);
  return library;
}

static int call(void* library, const char* name) {
  int (*function)(void) = dlsym(library, name);
  return function ? function() : -1;
}

// LIBRARY NAME...: calls each, and prints whether the look-up left an error.
static void look_up(char** arguments) {
  void* library = must_open(arguments[0], RTLD_LOCAL);
  for (char** name = arguments + 1; *name; name++) {
    say(call(library, *name), "%s", *name);
    say(dlerror() != NULL, "%s.error", *name);
  }
}

// NAME...: whether the process has such a symbol.
static void probe(char** arguments) {
  for (char** name = arguments; *name; name++) say(dlsym(RTLD_DEFAULT, *name) != NULL, "%s", *name);
}

// NAME: calls an allocation function that only the shim defines.
static void allocate_without_driver(char** arguments) {
  int (*alloc)(void**, size_t) = dlsym(RTLD_NEXT, arguments[0]);
  void* pointer = NULL;
  REQUIRE(alloc);
  say(alloc(&pointer, MIB), "code");
}

static void ask_for_next(char** arguments) {
  (void)arguments;
  say(call(RTLD_DEFAULT, "call_next_f"), "first");
  say(call(RTLD_DEFAULT, "call_next_f"), "second");
}

// LIBRARY and HOW to load it: "local", "global" or "deepbind".
static void plugin(char** arguments) {
  int flags = is(arguments[1], "global") ? RTLD_GLOBAL : RTLD_LOCAL;
  if (is(arguments[1], "deepbind")) flags |= RTLD_DEEPBIND;
  CHECK(call(must_open(arguments[0], flags), "use_gpu"));
}

static int count_entries(const char* path) {
  DIR* folder = opendir(path);
  REQUIRE(folder);
  int count = 0;
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static void footprint(char** arguments) {
  (void)arguments;
  say(count_entries("/proc/self/task"), "threads");
  say(count_entries("/proc/self/fd"), "files");
  int handlers = 0;
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0) handlers += action.sa_handler != SIG_DFL;
  }
  say(handlers, "signal_handlers");
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"look-up", look_up},
      {"probe", probe},
      {"allocate-without-driver", allocate_without_driver},
      {"ask-for-next", ask_for_next},
      {"plugin", plugin},
      {"footprint", footprint},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
