if cuda_headers.found()
  subdir('sim/cuda')
  subdir('gpu')
  subdir('bench')
endif
if hip_headers.found()
  subdir('sim/hsa')
endif
subdir('programs')
subdir('differential')
subdir('demo')
subdir('clients')
subdir('unit')
subdir('sanitizers')
