#include "shim/core/bypass.h"

#include <unistd.h>

#include "base/knobs.h"
#include "base/loader.h"
#include "base/log.h"
#include "base/run.h"

namespace vramshim {

void warn_if_bypassed() {
  if (!any_variable_starts_with(
          {"VRAMSHIM_LIMIT", "VRAMSHIM_HOST_LIMIT", "VRAMSHIM_GROUP", hami_variable})) {
    return;
  }
  for (const char* library : {"libcuda.so", "libamdhip64"}) {
    if (!is_file_loaded(library)) continue;
    const Knobs knobs = read_knobs(environ).knobs;
    if (knobs.disable || !knobs.has_cap()) return;
    set_log_level(knobs.log);
    log(LogLevel::warn,
        "{} was loaded but none of its calls reached vramshim: if the program allocated GPU "
        "memory, the cap was bypassed (by RTLD_DEEPBIND, dlmopen or dlvsym)",
        library);
  }
}

}  // namespace vramshim
