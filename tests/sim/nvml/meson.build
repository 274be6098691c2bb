nvml_simulator = shared_library('nvidia-ml', 'nvml.cpp',
  soversion: '1',
  dependencies: threads,
  link_args: ['-Wl,-Bsymbolic', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map')
