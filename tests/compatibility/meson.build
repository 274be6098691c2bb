executable('client', 'client.c',
  dependencies: cuda_headers,
  link_args: cuda_simulator.full_path(),
  link_depends: cuda_simulator,
  link_with: vramshim_library)
