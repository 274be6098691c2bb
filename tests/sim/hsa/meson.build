# A libhsa-runtime64.so.1 made of host memory and threads, on which the real HIP runtime runs.
hsa_simulator = shared_library('hsa-runtime64',
  'agents.cpp', 'arena.cpp', 'copies.cpp', 'entry.cpp', 'heaps.cpp', 'images.cpp', 'ipc.cpp',
  'kernels.cpp', 'loader.cpp', 'lock.cpp', 'metadata.cpp', 'queues.cpp', 'signals.cpp',
  'system.cpp', 'unused.cpp', 'vmem.cpp', 'workers.cpp',
  soversion: '1',
  dependencies: [hip_headers, threads],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
  link_depends: 'exports.map')
