// A fuzz target is one function, which libFuzzer or mutate.cpp calls with each input.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

#define MUST(condition) \
  ((condition) ? (void)0 : (std::fputs("not true: " #condition "\n", stderr), std::abort()))
