# Made while configuring, so that clang-tidy finds it without a build. An edit configures again.
configure_file(
  input: ['embed.py', 'web/page.html', 'web/page.css',
          'web/common.js', 'web/range.js', 'web/timeline.js', 'web/flame.js', 'web/table.js', 'web/main.js'],
  output: 'embedded.h',
  command: [find_program('python3'), '@INPUT@'],
  capture: true)

page_library = static_library('page', files('../profile.cpp', 'fold.cpp', 'page.cpp'),
  dependencies: command_base, override_options: as_one_unit + ['optimization=1', 'debug=false'])
command_libraries += page_library
