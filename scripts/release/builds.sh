# shellcheck shell=bash disable=SC2154
# Steps of scripts/release-check that build in other ways, and run the dlsym and pool tests.

# The programs that those tests run, for each vendor named.
test_programs() {
  local vendor
  printf '%s\n' libvramshim.so tests/programs/{host,lib{lookalike,next_a,next_b}.so}
  for vendor; do
    printf '%s\n' tests/programs/{{steps,pointers,"$vendor"_only}-"$vendor",plugin-"$vendor".so}
  done
}

# build_and_test FOLDER "VENDOR..." MESON_OPTION...; $pytest_options go to pytest.
build_and_test() {
  local build=$work/$1 vendors targets unwanted='hip6 or hip_get_proc_address or sanitized'
  read -ra vendors <<<"$2"
  mapfile -t targets < <(test_programs "${vendors[@]}")
  configure_in "$build" -Dtests=true -Dwerror=true -Ddebug=false "${@:3}"
  rm -f "$build"/tests/sim/*/lib*.so.1 # the tests take any simulator that they find
  compile_in "$build" -k 0 "${targets[@]}"
  BUILD_DIR=$build "$deps/venv/bin/pytest" --quiet -p no:cacheprovider \
    -k "not ($unwanted${more_unwanted:+ or $more_unwanted})" "${pytest_options[@]}" \
    tests/preload/test_{loading,pool}.py
}
pytest_options=()

step_clang() {
  CC=clang-19 CXX=clang++-19 build_and_test clang 'cuda hip' -Doptimization=0
  compile_in "$work/clang" vramshim packaging/vramshim.1
}

# one_vendor KEPT DROPPED DROPPED_PREFIX: both share a build, since little of it depends on a vendor.
one_vendor() {
  build_and_test one-vendor "$1" "-D$1=enabled" "-D$2=disabled" -Doptimization=0
  if nm -D --defined-only "$work/one-vendor/libvramshim.so" | grep " $3[A-Z]"; then
    fail "a build without $2 exports its functions"
  fi
}

step_cuda_only() { one_vendor cuda hip hip; }
step_hip_only() { one_vendor hip cuda cu; }

# Unpacks Debian's libraries for arm64 in a folder, with an apt state of its own.
unpack_arm64_libraries() (
  [[ -d $1 ]] && return
  mkdir -p "$1.partial/lists/partial" && cd "$1.partial" || exit
  local package apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD")
  "${apt[@]}" update
  "${apt[@]}" download lib{dw,elf}{1,-dev} zlib1g{,-dev} liblzma{5,-dev} libbz2-1.0 libzstd1 \
    libiberty-dev libncurses-dev libncursesw6 libtinfo6
  for package in *.deb; do dpkg-deb --extract "$package" tree; done
  mv tree "$1"
  rm -rf "$1.partial"
)

step_aarch64() {
  local extra=$work/arm64 headers=$work/arm64/headers
  unpack_arm64_libraries "$extra"
  link_portable_headers "$headers"
  local libraries=$extra/usr/lib/aarch64-linux-gnu:$extra/lib/aarch64-linux-gnu
  cat >"$work/aarch64.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
[properties]
pkg_config_libdir = ['${libraries%:*}/pkgconfig', '/usr/share/pkgconfig', '$(pkg-config --variable=pcfiledir fmt)']
[built-in options]
cpp_args = ['-isystem$headers']
cpp_link_args = ['-L${libraries%:*}', '-L${libraries#*:}', '-Wl,-rpath-link,$libraries']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
  # Debian has no HIP runtime for aarch64. The tests left out preload into this machine's programs.
  local pytest_options=(-p under_qemu) more_unwanted='true or bash or python or any_file_name or namespace'
  more_unwanted+=' or second_library'
  PYTHONPATH=scripts/release QEMU_LD_PREFIX=/usr/aarch64-linux-gnu \
    build_and_test aarch64 cuda --cross-file="$work/aarch64.ini" -Dhip=disabled
  compile_in "$work/aarch64" vramshim
  qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" \
    "$work/aarch64/vramshim" --version
}
