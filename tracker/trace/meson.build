tracker_sources += files('writer.cpp')
