tracker_sources += files(
  'definitions.cpp',
  'encoder.cpp',
  'history.cpp',
  'mapped_file.cpp',
  'recorder.cpp',
  'spans.cpp',
  'writer.cpp',
)
