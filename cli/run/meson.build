command_libraries += static_library('run',
  files(
    'descriptors.cpp',
    'environment.cpp',
    'job.cpp',
    'job_group.cpp',
    'library.cpp',
    'program.cpp',
    'record.cpp',
    'relay.cpp',
    'trace_files.cpp',
    'witness.cpp',
  ),
  dependencies: command_base, override_options: for_cold_code)
