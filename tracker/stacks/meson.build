tracker_sources += files('stacks.cpp')
