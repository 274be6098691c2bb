command_libraries += static_library('manual',
  files('bash.cpp', 'fish.cpp', 'help.cpp', 'man_page.cpp', 'outline.cpp', 'zsh.cpp'),
  dependencies: command_base, override_options: for_cold_code)
