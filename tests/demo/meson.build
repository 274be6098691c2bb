# scripts/demo picks the GPU or a simulator when it runs these, so neither may be in their run path.
demo_targets = []
if is_variable('cuda_simulator')
  demo_targets += executable('frames-cuda', 'frames.c',
    dependencies: cuda_headers,
    link_args: cuda_simulator.full_path(),
    link_depends: cuda_simulator)
endif
if is_variable('hsa_simulator')
  demo_targets += [hsa_simulator, executable('frames-hip', 'frames.c',
    dependencies: [hip_headers, cpp.find_library('amdhip64', dirs: '/opt/rocm/lib')])]
endif
if demo_targets.length() > 0
  alias_target('demo', demo_targets)
endif
