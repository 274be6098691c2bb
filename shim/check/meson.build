shim_sources += files(
  'checked_free.cpp',
  'checker.cpp',
  'faults.cpp',
  'inspector.cpp',
  'leaks.cpp',
  'quarantine.cpp',
  'registry.cpp',
)
