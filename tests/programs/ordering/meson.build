property_sources = files('live_set.c', 'properties.c')
ordering_parts = {}
foreach name, sources : {
  'ordering': files('api_steps.c', 'crowd_steps.c', 'memory_steps.c', 'script.c', 'stream_steps.c'),
  'outgrow': files('outgrow.c'),
  'properties': property_sources,
}
  ordering_parts += {name: static_library(name, sources, include_directories: program_include)}
endforeach
# Unoptimised, so that each site keeps a frame of its own.
ordering_parts += {'faults': static_library('faults', 'faults.c', include_directories: program_include,
                                            override_options: 'optimization=0')}
foreach vendor, headers : vendor_headers
  if headers.found()
    ordering_parts += {vendor: static_library('ordered_' + vendor, 'ordered_' + vendor + '.c',
                                              dependencies: headers,
                                              include_directories: program_include)}
  endif
endforeach

foreach platform, parts : platforms
  vendor = parts[0]
  common = [scenario, compiled['common/device'], compiled['common/gpu_' + vendor],
            ordering_parts[vendor]]
  foreach name : ['faults', 'ordering', 'outgrow', 'properties']
    executable(name + '-' + platform, link_whole: common + ordering_parts[name],
               dependencies: [parts[1], threads, dl])
  endforeach
  # The same, for a program that links the library and needs no preload.
  executable('linked-' + platform, link_whole: common + ordering_parts['ordering'],
             link_with: vramshim_library, dependencies: [parts[1], threads, dl])
endforeach
