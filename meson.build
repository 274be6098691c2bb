project('vramshim', 'c', 'cpp',
  version: '0.1.0',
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

if get_option('tests')
  subdir('tests')
endif
