# As users build: optimised, with -g and without -rdynamic.
hunt_options = ['optimization=2', 'debug=true']
if hip_headers.found()
  foreach name : ['leaky', 'overrun']
    code = static_library(name, name + '.cpp', dependencies: hip_headers, override_options: hunt_options)
    foreach platform, parts : platforms
      if parts[0] == 'hip'
        executable(name + '-' + platform, link_whole: code, dependencies: parts[1])
      endif
    endforeach
  endforeach
  executable('host', 'host.c', dependencies: [hip_headers, platforms['hip'][1], dl], override_options: hunt_options)
  shared_library('plugin', 'plugin.cpp', override_options: hunt_options)
endif
