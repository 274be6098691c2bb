# A short seeded run of each target. The script `run` beside this file uses libFuzzer instead.
fuzz_flags = cpp.get_supported_link_arguments('-fsanitize=address,undefined')
fuzz_checks = declare_dependency(link_args: fuzz_flags,
  compile_args: fuzz_flags + ['-fno-sanitize-recover=all', '-D_GLIBCXX_ASSERTIONS'])
foreach name, parts : {
  'reader': [trace_reader_sources, '../trace/format-1.trace'],
  'knobs': [[], 'knobs.seed'],
}
  fuzzer = executable('fuzz-' + name, name + '.cpp', 'mutate.cpp', parts[0],
    link_with: [tracker_library, base_library], dependencies: [base, fuzz_checks],
    override_options: as_one_unit + ['optimization=0', 'debug=false'])
  test('fuzz-' + name, fuzzer, args: [files(parts[1]), '5000'], timeout: 120)
endforeach
