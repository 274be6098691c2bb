if cuda_headers.found()
  subdir('sim/cuda')
  subdir('gpu')
endif
if hip_headers.found()
  subdir('sim/hsa')
endif
subdir('programs')
subdir('demo')
subdir('clients')
subdir('unit')
