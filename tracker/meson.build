tracker_sources = files(
  'account.cpp',
  'address_map.cpp',
  'ledger.cpp',
  'refusal.cpp',
  'report_file.cpp',
  'shortage.cpp',
  'spills.cpp',
  'stats.cpp',
  'suballocator.cpp',
  'summary_json.cpp',
  'summary_text.cpp',
)
subdir('board')
subdir('group')
subdir('stacks')
subdir('trace')

tracker_library = static_library('tracker', tracker_sources,
  dependencies: [base, json, iberty], cpp_args: '-DJSON_NO_IO', kwargs: library_folder)
