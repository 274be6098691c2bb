tracker_sources += files('layout.cpp', 'publisher.cpp', 'segments.cpp')
