tracker_sources += files(
  'holders.cpp',
  'modules.cpp',
  'python.cpp',
  'spare_stack.cpp',
  'stacks.cpp',
  'symbols.cpp',
  'text.cpp',
  'unwinder.cpp',
)
