# shellcheck shell=bash
# Sourced by the other scripts. Moves to the root of the checkout and settles BUILD_DIR.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD_DIR=$(realpath -m "${BUILD_DIR:-$root/build}")
export BUILD_DIR
cd "$root" || exit

in_ci() { [[ ${CI:-} == true ]]; }

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  echo "$output" >&2
  return 1
}

# Configures again each time, since scripts/setup may have installed another vendor's headers.
configure() {
  local options=(-Dtests=true)
  if in_ci; then options+=(-Dwerror=true); fi
  if [[ -f $BUILD_DIR/build.ninja ]]; then options+=(--reconfigure); fi
  quietly meson setup "${options[@]}" "$BUILD_DIR"
}
