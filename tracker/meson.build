tracker_library = static_library('tracker', files(
  'account.cpp',
  'report_file.cpp',
  'summary_json.cpp',
  'summary_text.cpp',
), dependencies: [base, json], cpp_args: '-DJSON_NO_IO', gnu_symbol_visibility: 'inlineshidden', override_options: as_one_unit)
