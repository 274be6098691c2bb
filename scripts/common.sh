# shellcheck shell=bash
# Sourced by the other scripts. Moves to the root of the checkout and settles BUILD_DIR.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD_DIR=$(realpath -m "${BUILD_DIR:-$root/build}")
export BUILD_DIR
cd "$root" || exit

# shellcheck disable=SC2034
deps=$root/.deps

in_ci() { [[ ${CI:-} == true ]]; }
say() { echo "${0##*/}: $*" >&2; }
fail() { say "$*" && exit 1; }

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  echo "$output" >&2
  return 1
}

# configure_in FOLDER OPTION...
# Configures again each time, since scripts/setup may have installed another vendor's headers.
configure_in() {
  local options=("${@:2}")
  if [[ -f $1/build.ninja ]]; then options+=(--reconfigure); fi
  quietly meson setup "${options[@]}" "$1"
}

configure() {
  local options=(-Dtests=true)
  if in_ci; then options+=(-Dwerror=true); fi
  configure_in "$BUILD_DIR" "${options[@]}"
}

# compile_in FOLDER TARGET...
compile_in() { quietly ninja -C "$1" -j "${JOBS:-$(nproc)}" "${@:2}"; }

# The headers of libraries that are not linked, in a folder that a compiler with a sysroot of its
# own can search without meeting this system's C library.
link_portable_headers() {
  local name
  mkdir -p "$1"
  for name in fmt nlohmann CLI boost tsl toml++ protozero catch2 elfutils libiberty \
    {dwarf,gelf,libelf,curses,ncurses_dll,unctrl}.h; do
    ln -sfn "/usr/include/$name" "$1/$name"
  done
  for name in hip hsa; do
    if [[ -d /usr/include/$name ]]; then ln -sfn "/usr/include/$name" "$1/$name"; fi
  done
}
