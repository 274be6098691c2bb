command_libraries += static_library('replay',
  files('advice.cpp', 'job.cpp', 'player.cpp', 'replay.cpp', 'script.cpp', 'settings.cpp', 'study.cpp'),
  dependencies: command_base, override_options: as_one_unit + ['debug=false'])
