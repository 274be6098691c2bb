command_libraries += static_library('run', files('launch.cpp'),
  dependencies: command_base, override_options: as_one_unit)
