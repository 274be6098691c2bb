shim_sources = files('c_api.cpp', 'dlsym.cpp', 'library_start.cpp', 'sanitizers.cpp', 'variables.cpp')
shim_sources += files('without_libm.cpp')
shim_sources += files('profiling/pytorch.cpp', 'profiling/ranges.cpp')
subdir('core')
subdir('check')
if cuda_headers.found()
  shim_sources += files(
    'cuda/context_hooks.cpp',
    'cuda/cuda_driver.cpp',
    'cuda/exports.cpp',
    'cuda/graph_hooks.cpp',
    'cuda/handle_hooks.cpp',
    'cuda/lifetime_hooks.cpp',
    'cuda/memory_hooks.cpp',
    'cuda/module_hooks.cpp',
    'cuda/query_hooks.cpp',
    'cuda/spill.cpp',
    'nvml/budget.cpp',
    'nvml/identity.cpp',
    'nvml/memory_hooks.cpp',
    'nvml/process_use.cpp',
  )
endif
if hip_headers.found()
  cpp.has_header('hsa/hsa_ext_amd.h', dependencies: hip_headers, required: true)
  shim_sources += files(
    'hip/exports.cpp',
    'hip/graph_hooks.cpp',
    'hip/handle_hooks.cpp',
    'hip/hip_runtime.cpp',
    'hip/lifetime_hooks.cpp',
    'hip/memory_hooks.cpp',
    'hip/query_hooks.cpp',
    'hsa/agents.cpp',
    'hsa/caller.cpp',
    'hsa/exports.cpp',
    'hsa/memory_hooks.cpp',
  )
endif
