#include "entry.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "../control.h"
#include "lock.h"

namespace sim {

hsa_status_t Entry::enter() {
  calls.fetch_add(1, std::memory_order_relaxed);
  if (!armed.load(std::memory_order_relaxed)) return HSA_STATUS_SUCCESS;
  const Hold hold(Lock::kEntries);
  if (count <= 0) return HSA_STATUS_SUCCESS;
  if (skip > 0) {
    --skip;
    return HSA_STATUS_SUCCESS;
  }
  armed = --count > 0;
  return static_cast<hsa_status_t>(code);
}

Entry& entry(const char* name) {
  const Hold hold(Lock::kEntries);
  return forever<std::map<std::string, Entry>>()[name];
}

void die(const char* format, ...) {
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "simulated HSA runtime: %s\n", text);
  std::abort();
}

}  // namespace sim

void gpusim_fail(const char* name, int skip, int count, int code) {
  sim::Entry& entry = sim::entry(name);
  const sim::Hold hold(sim::Lock::kEntries);
  entry.skip = skip;
  entry.count = count;
  entry.code = code;
  entry.armed = count > 0;
}

uint64_t gpusim_calls(const char* name) { return sim::entry(name).calls; }
