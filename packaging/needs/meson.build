# Names all that the system lacks at once, and not one package for each attempt to build.
lacking = {}
has_compiler = add_languages('c', 'cpp', required: false, native: false)
if not has_compiler
  lacking += {'a C++20 compiler': 'g++'}
endif
if not find_program('pkg-config', required: false).found()
  lacking += {'pkg-config': 'pkg-config'}
endif

# A library is known by a header, or else by its name in pkg-config.
foreach library, facts : {
  'Boost': ['boost/intrusive/set.hpp', 'libboost-dev'],
  'CLI11': ['CLI/CLI.hpp', 'libcli11-dev'],
  'fmt': ['fmt', 'libfmt-dev'],
  'libdw': ['libdw', 'libdw-dev'],
  'libelf': ['libelf', 'libelf-dev'],
  'libiberty': ['libiberty/demangle.h', 'libiberty-dev'],
  'ncurses': ['ncursesw', 'libncurses-dev'],
  'nlohmann-json': ['nlohmann_json', 'nlohmann-json3-dev'],
  'protozero': ['protozero/pbf_writer.hpp', 'libprotozero-dev'],
  'robin-map': ['tsl/robin_map.h', 'robin-map-dev'],
  'toml++': ['toml++/toml.h', 'libtomlplusplus-dev'],
  'zlib': ['zlib', 'zlib1g-dev'],
}
  if not has_compiler
    found = false
  elif facts[0].contains('/')
    found = meson.get_compiler('cpp').has_header(facts[0])
  else
    found = dependency(facts[0], required: false).found()
  endif
  if not found
    lacking += {library: facts[1]}
  endif
endforeach

# It is only loaded, for call stacks. But pip would hide a warning.
if get_option('wheel') and not (has_compiler and
    meson.get_compiler('c').links('int main(void) { return 0; }', args: '-l:libunwind.so.8'))
  lacking += {'libunwind': 'libunwind8'}
endif

if lacking != {}
  names = []
  packages = []
  foreach name, package : lacking
    names += name
    packages += package
  endforeach
  error('To build vramshim, this system needs ' + ', '.join(names) +
    '. On Debian or Ubuntu, run: sudo apt install ' + ' '.join(packages))
endif
