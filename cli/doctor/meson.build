command_libraries += static_library('doctor',
  files(
    'doctor.cpp',
    'elf_facts.cpp',
    'preloads.cpp',
    'probe_child.cpp',
    'probe_parent.cpp',
    'program.cpp',
    'settings.cpp',
    'system.cpp',
    'vendors.cpp',
  ),
  dependencies: [command_base, dependency('libelf', include_type: 'system')],
  override_options: for_cold_code)
