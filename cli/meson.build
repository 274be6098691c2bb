# Each subcommand's flags are in its folder's flags.h, which main.cpp alone includes.
command_libraries = []
for_cold_code = as_one_unit + ['optimization=0']  # a quarter of the time to compile
progress_source = files('progress.cpp')
foreach folder : ['run', 'group', 'doctor', 'manual', 'replay', 'report', 'trace']
  subdir(folder)
endforeach
