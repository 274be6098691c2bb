# Compiled once, and linked for each platform of tests/programs as differential-PLATFORM.
generator = static_library('generator',
  'allocations.c', 'data.c', 'frees.c', 'lifetimes.c', 'main.c', 'model.c', 'queries.c', 'transcript.c',
  include_directories: program_include)
adapters = {}
foreach vendor, headers : vendor_headers
  if headers.found()
    adapters += {vendor: static_library('vendor_' + vendor, 'vendor_' + vendor + '.c',
                                        dependencies: headers, include_directories: program_include)}
  endif
endforeach
foreach platform, parts : platforms
  vendor = parts[0]
  executable('differential-' + platform,
             link_whole: [generator, adapters[vendor], scenario, compiled['common/gpu_' + vendor]],
             dependencies: [parts[1], threads, dl])
endforeach
