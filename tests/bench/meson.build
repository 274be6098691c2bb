# scripts/bench builds these itself. They are listed here only so that clang-tidy finds them.
static_library('bench-host-code',
  'bystander.c',
  'device.cpp',
  'main.cpp',
  'null/driver.cpp',
  'null/memory.cpp',
  'sites.cpp',
  'threads.cpp',
  'trace.cpp',
  'workloads.cpp',
  override_options: as_one_unit,
  build_by_default: false,
  dependencies: cuda_headers)
