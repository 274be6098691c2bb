executable('dump-trace', 'dump.cpp', link_with: [trace_reader_library, base_library],
  dependencies: base, override_options: ['optimization=0', 'debug=false'])
