tracker_sources += files()
