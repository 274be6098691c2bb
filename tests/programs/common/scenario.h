// What every test program shares: choosing a scenario, printing results, checking set-up calls.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof(array)[0])

// End the program with status 99 unless a call succeeds, or a condition holds.
#define CHECK(call) check((int)(call), #call, __FILE__, __LINE__)
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(-1, #condition, __FILE__, __LINE__))
void check(int code, const char* what, const char* file, int line);
_Noreturn void give_up(int code, const char* what, const char* file, int line);

// Prints `name=value`, a result that must be the same with and without the shim.
__attribute__((format(printf, 2, 3))) void say(long long value, const char* name, ...);
// Prints `# name=value`, a result that may differ.
__attribute__((format(printf, 2, 3))) void note(unsigned long long value, const char* name, ...);

bool is(const char* text, const char* other);
size_t number(const char* text);

struct scenario {
  const char* name;
  void (*run)(char** arguments);  // those after the name, ended by a null
};
int run_scenario(char** argv, const struct scenario* scenarios, size_t count);
