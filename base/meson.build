base_sources = files(
  'knob_table.cpp',
  'knobs.cpp',
  'loader.cpp',
  'log.cpp',
  'run.cpp',
  'text.cpp',
  'units.cpp',
)
base_library = static_library('base', base_sources, dependencies: base, kwargs: library_folder)
