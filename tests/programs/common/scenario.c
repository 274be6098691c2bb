#include "scenario.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void give_up(int code, const char* what, const char* file, int line) {
  fprintf(stderr, "%s:%d: %s failed (%d)\n", file, line, what, code);
  _exit(99);
}

void check(int code, const char* what, const char* file, int line) {
  if (code != 0) give_up(code, what, file, line);
}

// Both write at once: a buffered line would be lost in a hang and doubled by a fork.
void say(long long value, const char* name, ...) {
  char text[128];
  va_list arguments;
  va_start(arguments, name);
  vsnprintf(text, sizeof text, name, arguments);
  va_end(arguments);
  dprintf(STDOUT_FILENO, "%s=%lld\n", text, value);
}

void note(unsigned long long value, const char* name, ...) {
  char text[128];
  va_list arguments;
  va_start(arguments, name);
  vsnprintf(text, sizeof text, name, arguments);
  va_end(arguments);
  dprintf(STDOUT_FILENO, "# %s=%llu\n", text, value);
}

bool is(const char* text, const char* other) { return text && strcmp(text, other) == 0; }

size_t number(const char* text) {
  REQUIRE(text);
  char* end = NULL;
  size_t value = strtoull(text, &end, 0);
  REQUIRE(end != text && *end == '\0');
  return value;
}

int run_scenario(char** argv, const struct scenario* scenarios, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!is(argv[1], scenarios[i].name)) continue;
    scenarios[i].run(argv + 2);
    return 0;
  }
  fprintf(stderr, "usage: %s SCENARIO [ARGUMENT...]\nscenarios:\n", argv[0]);
  for (size_t i = 0; i < count; i++) fprintf(stderr, "  %s\n", scenarios[i].name);
  return 2;
}
