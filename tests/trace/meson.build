executable('dump-trace', 'dump.cpp', link_with: [trace_reader_library, tracker_library, base_library],
  dependencies: base, override_options: ['optimization=0', 'debug=false'])

tracing = static_library('tracing', 'tracing.c', include_directories: program_include)
foreach platform, parts : platforms
  executable('tracing-' + platform,
    link_whole: [tracing, scenario, compiled['common/device'], compiled['common/gpu_' + parts[0]]],
    dependencies: [parts[1], threads, dl])
endforeach
