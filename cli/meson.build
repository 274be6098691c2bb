cli_sources = files('launch.cpp', 'main.cpp')
