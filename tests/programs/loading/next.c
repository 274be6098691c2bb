// Built twice, as two libraries whose `f` returns different numbers.
#define _GNU_SOURCE
#include <dlfcn.h>

int f(void) { return F_RETURNS; }

int call_next_f(void) {
  int (*next)(void) = dlsym(RTLD_NEXT, "f");
  return next ? next() : -1;
}
