catch = dependency('catch2-with-main', version: '>=3', required: false, include_type: 'system')
unit_sources = files(
  'cap_meaning_test.cpp',
  'fast_path_test.cpp',
  'history_test.cpp',
  'host_memory.cpp',
  'knobs_test.cpp',
  'lookup_test.cpp',
  'model_test.cpp',
  'pending_test.cpp',
  'policy_file_test.cpp',
  'policy_test.cpp',
  'pool_test.cpp',
  'recording_test.cpp',
  'trace_test.cpp',
)
if not catch.found()
  catch = dependency('catch2', include_type: 'system')
  # First, since only the first inclusion of Catch2 can bring its main.
  unit_sources = files('main.cpp') + unit_sources
endif

test('unit', executable('unit', unit_sources,
  link_with: [pool_library, tracker_library, base_library],
  dependencies: [base, catch],
  override_options: as_one_unit + ['optimization=0', 'debug=false']),
  timeout: 300)
