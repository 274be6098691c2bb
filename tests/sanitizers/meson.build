# The property program, the library and the CUDA simulator, built again under each sanitizer as
# properties-SANITIZER. `ninja sanitizers` builds them; a plain `ninja` does not.
sources_in = {'base': base_sources, 'tracker': tracker_sources, 'pool': pool_sources}
foreach name, folders : {'shim': 'shim shim/check shim/core shim/cuda shim/nvml shim/profiling', 'simulator': 'tests/sim/cuda'}
  listing = run_command('sh', '-c', 'for folder in $1; do printf "%s\\n" "$0/$folder"/*.cpp; done',
                        meson.project_source_root(), folders, check: true)
  sources_in += {name: files(listing.stdout().strip().split('\n'))}
endforeach

# Optimising these would take longer than running them.
quick_build = ['optimization=0', 'debug=false', 'werror=false', 'warning_level=0']
# The library's own flags, but with fmt linked: compiling it into each part would double the time.
library_needs = declare_dependency(
  include_directories: root_include, compile_args: library_args, link_with: toml_library,
  dependencies: [dependency('fmt', include_type: 'system'), json, iberty, cuda_headers, threads, dl])
sanitized_programs = []
foreach sanitizer, checks : {'address': 'address,undefined', 'thread': 'thread'}
  flags = ['-fsanitize=' + checks, '-fno-sanitize-recover=all', '-g1']
  if not cuda_headers.found() or not cpp.has_multi_link_arguments(flags)
    continue
  endif
  instrumented = declare_dependency(compile_args: flags, link_args: flags)

  library_parts = []
  foreach part : ['shim', 'pool', 'tracker', 'base']
    library_parts += static_library(part + '-' + sanitizer, sources_in[part],
      dependencies: [instrumented, library_needs],
      gnu_symbol_visibility: 'inlineshidden',
      override_options: quick_build + as_one_unit, build_by_default: false)
  endforeach
  sanitized_library = shared_library('vramshim-' + sanitizer,
    link_whole: library_parts, dependencies: [instrumented, library_needs],
    link_args: '-Wl,--version-script=' + meson.project_source_root() / 'shim/exports.map',
    override_options: 'b_lundef=false', build_by_default: false)

  simulator_parts = static_library('simulator-' + sanitizer, sources_in['simulator'],
    dependencies: [instrumented, cuda_headers, threads],
    override_options: quick_build + as_one_unit, build_by_default: false)
  # Each copy of the simulator must be called libcuda.so.1, and so needs a folder to itself.
  simulator_options = {
    'soversion': '1', 'link_whole': simulator_parts, 'dependencies': [instrumented, threads],
    'link_args': ['-Wl,-Bsymbolic',
                  '-Wl,--version-script=' + meson.project_source_root() / 'tests/sim/cuda/exports.map'],
    'override_options': 'b_lundef=false', 'build_by_default': false,
  }
  subdir(sanitizer)

  # Linked, not preloaded: the sanitizer's runtime has to come first.
  sanitized_programs += executable('properties-' + sanitizer, property_sources,
    files('../programs/common/device.c', '../programs/common/gpu_cuda.c',
          '../programs/common/scenario.c', '../programs/ordering/ordered_cuda.c'),
    include_directories: program_include, link_with: [sanitized_library, sanitized_simulator],
    dependencies: [instrumented, cuda_headers, threads, dl],
    override_options: quick_build, build_by_default: false)
endforeach

alias_target('sanitizers', vramshim_library, sanitized_programs)
