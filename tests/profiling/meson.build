# Without -rdynamic: the names in a message must come from the files' own symbol tables.
owners = static_library('owners', 'owners.cpp', include_directories: program_include)
foreach platform, parts : platforms
  executable('owners-' + platform,
             link_whole: [owners, scenario, compiled['common/gpu_' + parts[0]]],
             dependencies: [parts[1], threads, dl])
endforeach

# The two return to the same address from frames of different sizes.
foreach name, bytes : {'first': '256', 'other': '65536'}
  shared_library(name, 'dropped.c', 'relay.c', name_prefix: '', link_args: '-Wl,--gc-sections',
                 c_args: ['-DRELAY=' + name + '_relay', '-DFRAME_BYTES=' + bytes,
                          '-fno-stack-protector', '-fno-stack-clash-protection',
                          '-ffunction-sections'])
endforeach

if cuda_headers.found()
  shared_library('workers', 'workers.c', name_prefix: '',
                 link_with: cuda_simulator, dependencies: cuda_headers)
endif
