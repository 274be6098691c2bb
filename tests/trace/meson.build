executable('dump-trace', 'dump.cpp', link_with: [trace_reader_library, base_library],
  dependencies: base, override_options: ['optimization=0', 'debug=false'])

if cuda_headers.found()
  executable('tracing-cuda', 'tracing.c', include_directories: program_include,
    link_whole: [scenario, compiled['common/device'], compiled['common/gpu_cuda']],
    link_with: cuda_simulator, dependencies: [threads, dl])
endif
