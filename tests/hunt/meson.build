# As users build: optimised, with -g and without -rdynamic.
hunt_options = ['optimization=2', 'debug=true']
if hip_headers.found()
  leaky = static_library('leaky', 'leaky.cpp', dependencies: hip_headers, override_options: hunt_options)
  foreach platform, parts : platforms
    if parts[0] == 'hip'
      executable('leaky-' + platform, link_whole: leaky, dependencies: parts[1])
    endif
  endforeach
  executable('host', 'host.c', dependencies: [hip_headers, platforms['hip'][1], dl], override_options: hunt_options)
  shared_library('plugin', 'plugin.cpp', override_options: hunt_options)
endif
