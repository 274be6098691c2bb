base_sources = files(
  'host_memory.cpp',
  'inherited.cpp',
  'job.cpp',
  'knob_table.cpp',
  'knobs.cpp',
  'loaded_object.cpp',
  'loader.cpp',
  'log.cpp',
  'mapping_guard.cpp',
  'policy/file.cpp',
  'policy/in_force.cpp',
  'policy/knob_rules.cpp',
  'policy/unix_user.cpp',
  'policy/user_policy.cpp',
  'process_knobs.cpp',
  'processes.cpp',
  'run.cpp',
  'stack_room.cpp',
  'text.cpp',
  'units.cpp',
)

# Apart from the rest, so that every variant of the build shares it.
toml_library = static_library('toml', 'policy/toml.cpp', dependencies: base,
  gnu_symbol_visibility: 'inlineshidden', override_options: ['optimization=s', 'debug=false'])
base = declare_dependency(dependencies: base, link_with: toml_library)

base_library = static_library('base', base_sources, dependencies: base, kwargs: library_folder)
