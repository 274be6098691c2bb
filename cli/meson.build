# Each subcommand's flags are in its folder's flags.h, which main.cpp alone includes.
command_libraries = []
foreach folder : ['run', 'group', 'doctor', 'replay', 'page', 'report', 'trace']
  subdir(folder)
endforeach
