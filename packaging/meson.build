# What is installed beside the library and the command.
install_data('../shim/vramshim.h', install_dir: header_dir)

configure_file(input: 'vramshim.pc.in', output: '@BASENAME@',
  configuration: {
    'version': meson.project_version(),
    'includedir_from_libdir': run_command(relative_path, prefix / library_dir, prefix / header_dir,
      check: true).stdout().strip(),
  },
  install_dir: library_dir / 'pkgconfig')

# The command writes these itself, so a cross build has them only if it can run what it builds.
if meson.can_run_host_binaries()
  foreach file, making : {
    'vramshim.1': [['manual'], man_dir / 'man1'],
    'vramshim': [['completion', 'bash'], share_dir / 'bash-completion/completions'],
    '_vramshim': [['completion', 'zsh'], share_dir / 'zsh/site-functions'],
    'vramshim.fish': [['completion', 'fish'], share_dir / 'fish/vendor_completions.d'],
  }
    custom_target('_'.join(making[0]), output: file, command: [vramshim_command, making[0]],
      capture: true, install: true, install_dir: making[1])
  endforeach
endif

install_data('slurm-task-prolog', install_dir: share_dir / 'vramshim', install_mode: 'rwxr-xr-x')

docs = share_dir / 'doc/vramshim'
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', 'NOTICES', install_dir: docs)
install_subdir('../docs', install_dir: docs)
install_data('alerts.yml', install_dir: share_dir / 'vramshim')

if get_option('wheel')
  python.install_sources('../python/vramshim/__init__.py', '../python/vramshim/py.typed',
    subdir: 'vramshim')
endif
