executable('sample_page', 'sample_page.cpp',
  link_with: [page_library, tracker_library, base_library], dependencies: base, override_options: 'optimization=0')
