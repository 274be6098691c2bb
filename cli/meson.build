# Each subcommand's flags are in its folder's flags.h, which main.cpp alone includes.
command_libraries = []
progress_source = files('progress.cpp')
foreach folder : ['run', 'group', 'doctor', 'replay', 'report', 'trace']
  subdir(folder)
endforeach
