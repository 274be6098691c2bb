tracker_sources += files(
  'function_names.cpp',
  'holdings.cpp',
  'modules.cpp',
  'python.cpp',
  'spare_stack.cpp',
  'stack_reads.cpp',
  'stacks.cpp',
  'symbols.cpp',
  'text.cpp',
  'unwinder.cpp',
)
