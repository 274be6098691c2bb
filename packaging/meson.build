# What is installed beside the library and the command.
install_headers('../shim/vramshim.h')

configure_file(input: 'vramshim.pc.in', output: '@BASENAME@',
  configuration: {
    'version': meson.project_version(),
    'includedir_from_libdir': run_command(relative_path, prefix / get_option('libdir'),
      prefix / get_option('includedir'), check: true).stdout().strip(),
  },
  install_dir: get_option('libdir') / 'pkgconfig')

# The command writes its own page, so a cross build has one only if it can run what it builds.
if meson.can_run_host_binaries()
  custom_target('manual', output: 'vramshim.1', command: [vramshim_command, 'manual'],
    capture: true, install: true, install_dir: get_option('mandir') / 'man1')
endif

docs = get_option('datadir') / 'doc/vramshim'
install_data('../README.md', '../LICENSE', 'NOTICES', install_dir: docs)
install_subdir('../docs', install_dir: docs)
