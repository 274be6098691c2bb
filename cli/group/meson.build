command_libraries += static_library('group',
  files(
    'choice.cpp',
    'limit.cpp',
    'metrics.cpp',
    'survey.cpp',
    'survey_json.cpp',
    'survey_metrics.cpp',
    'survey_text.cpp',
    'top.cpp',
    'trim.cpp',
  ),
  dependencies: command_base, override_options: for_cold_code)
