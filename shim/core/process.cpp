#include "shim/core/process.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "base/log.h"
#include "base/run.h"
#include "shim/core/hook.h"
#include "tracker/report_file.h"
#include "tracker/summary.h"

namespace vramshim::process {
namespace {

constinit std::atomic<const KnobReading*> fixed_reading = nullptr;
constinit std::atomic<bool> is_forked_child = false;
constinit std::atomic<pid_t> gpu_user = 0;
constinit pid_t loaded_into = 0;

// Taken at load if a file is asked for by then, so that no later chdir moves it.
const ReportFile& report_place() {
  static const ReportFile* const place = [] {
    const std::unique_ptr<char, void (*)(void*)> folder(getcwd(nullptr, 0), std::free);
    return new ReportFile{{}, folder ? folder.get() : ".", join_run()};
  }();
  return *place;
}

void adopt_log_level_and_warn_if_disabled(const Knobs& knobs) {
  set_log_level(knobs.log);
  static constinit std::atomic<bool> warned = false;
  const bool has_cap = knobs.limit.is_set() || knobs.host_limit.is_set();
  if (knobs.disable && has_cap && !warned.exchange(true)) {
    log(LogLevel::warn, "VRAMSHIM_DISABLE is set, so the cap is not enforced");
  }
}

void write_summary(const Knobs& knobs) {
  const std::vector<const Account*> accounts = active_accounts();
  if (accounts.empty() || knobs.stats == StatsTarget::off) return;
  if (knobs.stats == StatsTarget::file) {
    ReportFile file = report_place();
    file.pattern = knobs.stats_path;
    const bool as_json = file.pattern.ends_with(".json") || file.pattern.ends_with(".JSON");
    if (file.write(as_json ? summary_json(accounts) : summary_text(accounts))) return;
  }
  bool refused = false;
  for (const Account* account : accounts) refused |= account->refusals > 0;
  if (knobs.stats != StatsTarget::automatic || refused || launcher_rank().value_or(0) == 0) {
    write_whole(STDERR_FILENO, summary_text(accounts));
  }
}

void warn_if_bypassed() {
  if (std::getenv("VRAMSHIM_LIMIT") == nullptr && std::getenv("VRAMSHIM_HOST_LIMIT") == nullptr)
    return;

  for (const char* library : {"libcuda.so", "libamdhip64"}) {
    if (!is_file_loaded(library)) continue;
    const Knobs knobs = read_knobs(environ).knobs;
    if (knobs.disable || !(knobs.limit.is_set() || knobs.host_limit.is_set())) return;
    set_log_level(knobs.log);
    log(LogLevel::warn,
        "{} was loaded but none of its calls reached vramshim: if the program allocated GPU "
        "memory, the cap was bypassed (by RTLD_DEEPBIND, dlmopen or dlvsym)",
        library);
  }
}

// Makes no driver call and takes none of our locks.
void report(int /*status*/, void* /*unused*/) {
  if (gpu_user == getpid()) {
    write_summary(knobs());
  } else if (!was_reached && loaded_into == getpid()) {
    warn_if_bypassed();
  }
}

[[gnu::constructor]] void at_load() {
  loaded_into = getpid();
  if (std::getenv("VRAMSHIM_STATS") != nullptr &&
      read_knobs(environ).knobs.stats == StatsTarget::file) {
    report_place();
  }
}

// A handler registered now runs after the destructors of all other libraries, which may still free.
[[gnu::destructor]] void at_unload() {
  if (on_exit(report, nullptr) != 0) report(0, nullptr);
}

}  // namespace

bool start() {
  if (is_forked_child) return false;
  [[maybe_unused]] static const bool started = [] {
    const auto* reading = new KnobReading(read_knobs(environ));
    adopt_log_level_and_warn_if_disabled(reading->knobs);
    if (reading->knobs.stats == StatsTarget::file) report_place();
    fixed_reading = reading;
    was_reached = true;
    is_active = !reading->knobs.disable;
    return true;
  }();
  return is_active;
}

const Knobs& knobs() { return fixed_reading.load()->knobs; }

bool hands_out_hooks() {
  if (fixed_reading != nullptr) return !knobs().disable;
  const Knobs so_far = read_knobs(environ).knobs;
  adopt_log_level_and_warn_if_disabled(so_far);
  return !so_far.disable;
}

void announce() {
  static constinit std::atomic<bool> announced = false;
  if (announced || announced.exchange(true)) return;
  const KnobReading& reading = *fixed_reading;
  for (const auto& [knob, message] : reading.bad_values) {
    log(LogLevel::warn, "{}; {}", message,
        knob->is_cap ? "what it caps is refused until it is corrected" : "using the default");
  }
  for (const std::string& warning : reading.warnings) log(LogLevel::warn, "{}", warning);
}

void note_gpu_use() {
  if (gpu_user.exchange(getpid()) != 0) return;
  pthread_atfork(nullptr, nullptr, [] {
    is_forked_child = true;
    InsideShim::stay_outside();
    is_active = false;
  });
}

}  // namespace vramshim::process
