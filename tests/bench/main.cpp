// Takes one kind of measurement of one allocator. scripts/bench runs it, and sets the preload.
//
//     bench MEASURE ALLOCATOR AMOUNT WORKLOAD... [--benchmark_...]
//
// It prints one line of JSON for each workload, as soon as that is done.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <map>
#include <vector>

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#define HAS_CALLGRIND
#endif

#include "device.h"
#include "null/counters.h"
#include "workload.h"

namespace {

using Figures = std::map<std::string, double>;

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Returns false if the time ran out first, as it does for an allocator that searches lists.
bool warm_up(Workload& workload, double seconds) {
  workload.fill();
  const double end = processor_seconds() + seconds;
  for (size_t n = 0; n < workload.warm_rounds(); ++n) {
    if (processor_seconds() > end) return false;
    workload.round();
  }
  return true;
}

class MedianReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type == Run::RT_Iteration || run.aggregate_name == "median") {
        per_second = run.counters.at("items_per_second");
      }
    }
  }

  double per_second = 0;
};

Figures measure_time(Workload& workload, double warm_up_seconds) {
  const bool is_settled = warm_up(workload, warm_up_seconds);
  static Workload* timed;
  timed = &workload;
  benchmark::RegisterBenchmark("rounds", [](benchmark::State& state) {
    size_t operations = 0;
    while (state.KeepRunning()) operations += timed->round();
    state.SetItemsProcessed(static_cast<int64_t>(operations));
  })->UseRealTime();
  MedianReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::ClearRegisteredBenchmarks();
  return {{"ns", 1e9 / reporter.per_second}, {"settled", is_settled}};
}

// For callgrind with --instr-atstart=no --collect-atstart=no.
Figures measure_instructions([[maybe_unused]] Workload& workload,
                             [[maybe_unused]] double warm_up_seconds) {
#ifdef HAS_CALLGRIND
  const bool is_settled = warm_up(workload, warm_up_seconds);
  const double end = processor_seconds() + warm_up_seconds;
  size_t operations = 0;
  CALLGRIND_START_INSTRUMENTATION;
  do {
    CALLGRIND_TOGGLE_COLLECT;
    operations += workload.round();
    CALLGRIND_TOGGLE_COLLECT;
  } while (operations < 10'000 && processor_seconds() < end);
  CALLGRIND_DUMP_STATS;
  CALLGRIND_STOP_INSTRUMENTATION;
  return {{"operations", operations}, {"settled", is_settled}};
#else
  fail("built without valgrind's headers");
#endif
}

// The share of allocations that did not reach the driver, in the first round and in the last.
Figures measure_hits(Workload& workload, double rounds) {
  if (null_driver_counters == nullptr) fail("only the do-nothing driver counts");
  workload.fill();
  Figures figures;
  for (size_t n = 0; n < static_cast<size_t>(rounds); ++n) {
    const uint64_t before = null_driver_counters().allocations;
    const double allocations = static_cast<double>(workload.round()) / 2;
    const auto misses = static_cast<double>(null_driver_counters().allocations - before);
    figures[n == 0 ? "cold" : "warm"] = 100 * (1 - misses / allocations);
  }
  figures["peak_bytes"] = static_cast<double>(null_driver_counters().peak_bytes);
  return figures;
}

// Resident and not backed by a file. smaps_rollup is exact, where statm lags.
double host_bytes() {
  std::FILE* file = std::fopen("/proc/self/smaps_rollup", "r");
  if (file == nullptr) file = std::fopen("/proc/self/smaps", "r");
  if (file == nullptr) fail("cannot read /proc/self/smaps");
  double total = 0, kib = 0;
  for (char line[256]; std::fgets(line, sizeof line, file) != nullptr;) {
    if (std::sscanf(line, "Anonymous: %lf", &kib) == 1) total += kib * 1024;
  }
  std::fclose(file);
  return total;
}

// What the live blocks take, then the growth after the first tenth of the operations.
Figures measure_memory(Workload& workload, double operations) {
  Block first;  // so that what an allocator sets up once is not put down to the blocks
  first.allocate(256, nullptr);
  first.free(nullptr);
  const double empty = host_bytes();
  workload.fill();
  const double filled = host_bytes();
  double done = 0;
  while (done < operations / 10) done += static_cast<double>(workload.round());
  const double early = host_bytes();
  while (done < operations) done += static_cast<double>(workload.round());
  return {{"live_bytes", filled - empty}, {"growth", host_bytes() - early}, {"operations", done}};
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const std::map<std::string, Figures (*)(Workload&, double)> measures{
      {"time", measure_time},
      {"instructions", measure_instructions},
      {"hits", measure_hits},
      {"memory", measure_memory}};
  if (argc < 5 || !measures.contains(argv[1])) {
    fail("usage: bench time|instructions|hits|memory plain|ordered|PEER AMOUNT WORKLOAD...");
  }
  open_allocator(argv[2]);
  for (int i = 4; i < argc; ++i) {
    std::unique_ptr<Workload> workload = make_workload(argv[i]);
    const char* separator = "{";
    for (const auto& [name, value] : measures.at(argv[1])(*workload, std::atof(argv[3]))) {
      std::printf("%s\"%s\": %.15g", separator, name.c_str(), value);
      separator = ", ";
    }
    std::puts("}");
    std::fflush(stdout);
    // Freeing a million blocks would take some allocators hours.
    if (i == argc - 1) std::exit(0);
  }
}
