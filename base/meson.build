base_library = static_library('base', files(
  'knob_table.cpp',
  'knobs.cpp',
  'loader.cpp',
  'log.cpp',
  'run.cpp',
  'text.cpp',
  'units.cpp',
), dependencies: base, gnu_symbol_visibility: 'inlineshidden', override_options: as_one_unit)
