tracker_sources += files('definitions.cpp', 'mapped_file.cpp', 'recorder.cpp', 'writer.cpp')
