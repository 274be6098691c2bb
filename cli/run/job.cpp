#include "cli/run/job.h"

#include "cli/run/descriptors.h"
#include "cli/run/environment.h"
#include "cli/run/program.h"

namespace vramshim {

int run_job(const RunOptions& options, const Knobs&) {
  occupy_standard_descriptors();
  return supervise_program(options.command);
}

void run_program(RunOptions options) {
  prepare_environment(options);
  become_program(std::move(options.command));
}

}  // namespace vramshim
