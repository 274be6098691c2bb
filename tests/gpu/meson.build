# scripts/gpu-check builds these programs itself, with nvcc. Their plain C++ files are listed here
# so that they get the project's warnings and clang-tidy.
static_library('gpu-check-host-code',
  'facts.cpp',
  'driver/addresses.cpp',
  'driver/capture.cpp',
  'driver/device.cpp',
  'driver/fill.cpp',
  'driver/ipc.cpp',
  'driver/memory.cpp',
  'driver/pools.cpp',
  'driver/rounding.cpp',
  'driver/timing.cpp',
  'driver/waits.cpp',
  'runtime/all_managed.cpp',
  'runtime/spy.cpp',
  override_options: ['optimization=0', 'debug=false'],
  dependencies: cuda_headers)
