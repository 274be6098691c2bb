trace_reader_sources = progress_source + files(
  'definitions.cpp',
  'input_file.cpp',
  'reader.cpp',
  'record_reader.cpp',
  'summary.cpp',
)
trace_reader_library = static_library('trace', trace_reader_sources,
  dependencies: command_base, override_options: as_one_unit)
command_libraries += trace_reader_library
