project('vramshim',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['buildtype=debugoptimized', 'cpp_std=c++20', 'c_std=gnu11', 'warning_level=2'])

subdir('packaging/needs')
cpp = meson.get_compiler('cpp')
fs = import('fs')
root_include = include_directories('.')
threads = dependency('threads')
dl = cpp.find_library('dl')

prefix = get_option('prefix')
relative_path = ['realpath', '-sm', '--relative-to']
if get_option('wheel')
  # meson-python puts the data folder at the root of the environment, and the command in its bin.
  environment_root = get_option('datadir')
  library_dir = environment_root / 'lib'
  header_dir = environment_root / 'include'
  share_dir = environment_root / 'share'
  man_dir = share_dir / 'man'
  libdir_from_bindir = '../lib'

  # Where pip has put the vendors' headers.
  python = import('python').find_installation()
  python_folders = run_command(python, '-c', 'import sys; print(*filter(None, sys.path), sep=":")',
    check: true).stdout().strip().split(':')
else
  library_dir = get_option('libdir')
  header_dir = get_option('includedir')
  share_dir = get_option('datadir')
  man_dir = get_option('mandir')
  libdir_from_bindir = run_command(relative_path,
    prefix / get_option('bindir'), prefix / library_dir, check: true).stdout().strip()
  python_folders = []
endif

# The vendors give us headers only: neither library is linked.
cuda_home = run_command('sh', '-c', 'printf %s "${CUDA_HOME:-/usr/local/cuda}"', check: true).stdout()
vendor_headers = {}
foreach vendor, place : {
  'cuda': ['cuda.h', [cuda_home / 'include', '/usr/include', meson.project_source_root() / '.deps/cuda/include'],
    'nvidia/cu13/include'],
  'hip': ['hip/hip_runtime_api.h', ['/opt/rocm/include', '/usr/include'], 'triton/backends/amd/include'],
}
  chosen = get_option('headers_' + vendor)
  found = dependency('', required: false)
  fetched = []
  foreach folder : python_folders
    fetched += folder / place[2]
  endforeach
  foreach folder : chosen == '' ? fetched + place[1] : [chosen]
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
  install: true, install_dir: library_dir)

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
