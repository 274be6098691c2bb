if cuda_headers.found()
  subdir('sim/cuda')
endif
if hip_headers.found()
  subdir('sim/hsa')
endif
subdir('programs')
subdir('clients')
subdir('unit')
