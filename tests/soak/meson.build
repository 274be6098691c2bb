# On the CUDA simulator alone: beneath HIP, the runtime's own memory moves with each new stream.
if cuda_headers.found()
  executable('soak', 'host_memory.c', 'main.c', 'worker.c', '../programs/ordering/live_set.c',
             include_directories: program_include, dependencies: [platforms['cuda'][1], threads, dl],
             link_whole: [scenario, compiled['common/device'], compiled['common/gpu_cuda'],
                          ordering_parts['cuda']])
endif
