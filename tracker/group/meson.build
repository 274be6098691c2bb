tracker_sources += files(
  'file.cpp',
  'layout.cpp',
  'membership.cpp',
  'plea.cpp',
  'roll.cpp',
  'view.cpp',
)
