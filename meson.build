project('vramshim', 'c', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['buildtype=debugoptimized', 'cpp_std=c++20', 'c_std=gnu11', 'warning_level=2'])

cpp = meson.get_compiler('cpp')
fs = import('fs')
root_include = include_directories('.')
threads = dependency('threads')
dl = cpp.find_library('dl')

# The vendors give us headers only: neither library is linked.
cuda_home = run_command('sh', '-c', 'printf %s "${CUDA_HOME:-/usr/local/cuda}"', check: true).stdout()
vendor_headers = {}
foreach vendor, place : {
  'cuda': ['cuda.h', [cuda_home / 'include', '/usr/include', meson.project_source_root() / '.deps/cuda/include']],
  'hip': ['hip/hip_runtime_api.h', ['/opt/rocm/include', '/usr/include']],
}
  chosen = get_option('headers_' + vendor)
  found = dependency('', required: false)
  foreach folder : chosen == '' ? place[1] : [chosen]
    if not found.found() and not get_option(vendor).disabled() and fs.is_file(folder / place[0])
      args = folder == '/usr/include' ? [] : ['-isystem', folder]
      newest = meson.project_source_root() / '.deps' / vendor + '-driver'
      if chosen == '' and fs.is_file(newest / place[0])
        args = ['-isystem', newest] + args
      endif
      found = declare_dependency(compile_args: args + (vendor == 'hip' ? ['-D__HIP_PLATFORM_AMD__'] : []))
    endif
  endforeach
  get_option(vendor).require(found.found(), error_message: place[0] + ' was not found')
  vendor_headers += {vendor: found}
  summary(vendor.to_upper(), found.found(), bool_yn: true, section: 'Vendors')
endforeach
cuda_headers = vendor_headers['cuda']
hip_headers = vendor_headers['hip']
if not cuda_headers.found() and not hip_headers.found()
  error('Found neither cuda.h nor the HIP headers. scripts/setup installs them.')
endif

# Compiled in, so that the library needs nothing but glibc at run time; and without
# locales, which every preloaded process would pay to set up.
fmt_headers = declare_dependency(
  compile_args: ['-DFMT_STATIC_THOUSANDS_SEPARATOR=44', '-DFMT_USE_LOCALE=0'],
  dependencies: dependency('fmt', include_type: 'system').partial_dependency(compile_args: true, includes: true))
fmt = declare_dependency(dependencies: fmt_headers,
  link_with: static_library('fmt', 'base/fmt_implementation.cpp', dependencies: fmt_headers,
    cpp_args: ['-DNDEBUG', '-ffunction-sections', '-fdata-sections'],
    gnu_symbol_visibility: 'inlineshidden'))
json = dependency('nlohmann_json', include_type: 'system')
iberty = cpp.find_library('iberty', has_headers: 'libiberty/demangle.h')  # for Rust's names
foreach header : ['boost/intrusive/set.hpp', 'tsl/robin_map.h', 'CLI/CLI.hpp', 'toml++/toml.h']
  cpp.has_header(header, required: true)
endforeach

library_args = [
  '-DNDEBUG', '-ffunction-sections', '-fdata-sections', '-ftls-model=initial-exec',
  '-fno-tree-slp-vectorize',  # packing a hit's counters into vectors takes more than it saves
]
base = declare_dependency(
  include_directories: root_include, compile_args: library_args, dependencies: [fmt, threads, dl])

# Each folder compiles as one unit: several times faster to build and lint, and calls inline.
as_one_unit = ['unity=on', 'unity_size=100']
library_folder = {'gnu_symbol_visibility': 'inlineshidden', 'override_options': as_one_unit}

subdir('base')
subdir('tracker')
subdir('pool')
subdir('shim')

vramshim_library = shared_library('vramshim', shim_sources,
  link_with: [pool_library, tracker_library, base_library],
  dependencies: [base, json, cuda_headers, hip_headers],
  cpp_args: '-DJSON_NO_IO',
  gnu_symbol_visibility: 'inlineshidden',
  override_options: as_one_unit,
  link_args: [
    # A preload's dependencies are loaded first, and would shut out the program's newer copies.
    '-static-libstdc++', '-static-libgcc',
    '-Wl,--gc-sections', '-Wl,-z,nodelete',
    '-Wl,-z,now',  # a lazy binding takes kilobytes of stack
    '-Wl,-z,noseparate-code',  # two mappings fewer for each process to make
    '-Wl,--version-script=' + meson.project_source_root() / 'shim/exports.map',
  ],
  link_depends: 'shim/exports.map',
  install: true)

prefix = get_option('prefix')
relative_path = ['realpath', '-sm', '--relative-to']
libdir_from_bindir = run_command(relative_path,
  prefix / get_option('bindir'), prefix / get_option('libdir'), check: true).stdout().strip()
command_base = declare_dependency(dependencies: [base, json], compile_args: [
  '-DVRAMSHIM_VERSION="@0@"'.format(meson.project_version()),
  '-DVRAMSHIM_LIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
])
subdir('cli')
vramshim_command = executable('vramshim', 'cli/main.cpp',
  link_with: command_libraries + [pool_library, tracker_library, base_library],
  dependencies: command_base,
  override_options: 'optimization=0',  # only flags are parsed there, and CLI11 is slow to optimise
  install: true)
subdir('packaging')

if get_option('tests')
  subdir('tests')
endif
