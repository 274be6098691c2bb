// The frame of every program that scripts/gpu-check runs. A program is a set of cases, chosen on
// its command line. A case prints what it sees as `case.key: value`, for the script to compare.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

constexpr size_t KiB = 1024;
constexpr size_t MiB = 1024 * KiB;
constexpr size_t GiB = 1024 * MiB;

bool register_case(const char* name, void (*run)()) noexcept;

#define CASE(name)                                                                          \
  static void case_##name();                                                                \
  [[maybe_unused]] static const bool registered_##name = register_case(#name, case_##name); \
  static void case_##name()

// Ends the case, but not the program, unless a driver, runtime or library call returns 0.
#define MUST(call) require_success(static_cast<int>(call), #call)
void require_success(int code, const char* call);

void fact(const std::string& key, const std::string& value);
void fact(const std::string& key, long long value);

std::string size_name(size_t bytes);

// A request that has to be refused: beyond the cap, or with no cap, beyond the device.
size_t oversized_bytes();

// Each repeats its steps for a moment and reports the median in microseconds.
using Step = std::function<void()>;
void time_call(const std::string& key, const Step& call);
void time_pair(const std::string& key, const Step& allocate, const Step& release);
