#include "facts.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

const char* current_case = "";

std::map<std::string, void (*)()>& cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

double microseconds(const Step& step) {
  const auto start = Clock::now();
  step();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

std::string median(std::vector<double>& samples) {
  std::sort(samples.begin(), samples.end());
  char text[32];
  std::snprintf(text, sizeof text, "%.2f", samples[samples.size() / 2]);
  return text;
}

// The median of each step, joined by " + ".
std::string time_steps(const std::vector<Step>& steps) {
  for (const Step& warm_up : steps) warm_up();
  std::vector<std::vector<double>> samples(steps.size());
  const auto end = Clock::now() + std::chrono::milliseconds(30);
  for (int round = 0; round < 5 || (round < 1000 && Clock::now() < end); ++round) {
    for (size_t i = 0; i < steps.size(); ++i) samples[i].push_back(microseconds(steps[i]));
  }
  std::string text;
  for (auto& column : samples) text += (text.empty() ? "" : " + ") + median(column);
  return text;
}

}  // namespace

bool register_case(const char* name, void (*run)()) noexcept {
  return cases().emplace(name, run).second;
}

void require_success(int code, const char* call) {
  if (code != 0) throw std::runtime_error(std::string(call) + " gave " + std::to_string(code));
}

void fact(const std::string& key, const std::string& value) {
  std::printf("%s.%s: %s\n", current_case, key.c_str(), value.c_str());
}

void fact(const std::string& key, long long value) { fact(key, std::to_string(value)); }

std::string size_name(size_t bytes) {
  if (bytes % GiB == 0) return std::to_string(bytes / GiB) + " GiB";
  if (bytes % MiB == 0) return std::to_string(bytes / MiB) + " MiB";
  if (bytes % KiB == 0) return std::to_string(bytes / KiB) + " KiB";
  return std::to_string(bytes) + " B";
}

size_t oversized_bytes() {
  const char* text = std::getenv("OVERSIZED_BYTES");
  if (text == nullptr) throw std::runtime_error("OVERSIZED_BYTES is not set");
  return std::strtoull(text, nullptr, 10);
}

void time_call(const std::string& key, const Step& call) { fact(key, time_steps({call})); }

void time_pair(const std::string& key, const Step& allocate, const Step& release) {
  fact(key, time_steps({allocate, release}));
}

int main(int argc, char** argv) {
  // After a crash or a hang, the last line shows how far the program came.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  int status = 0;
  for (int i = 1; i < argc; ++i) {
    current_case = argv[i];
    try {
      const auto found = cases().find(current_case);
      if (found == cases().end()) throw std::runtime_error("no such case");
      found->second();
      std::printf("%s: completed\n", current_case);
    } catch (const std::exception& error) {
      std::printf("%s: %s\n", current_case, error.what());
      status = 1;
    }
  }
  return status;
}
