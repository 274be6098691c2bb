# shellcheck shell=bash disable=SC2154
# Sourced by scripts/package: a tree that runs wherever it is unpacked, on glibc 2.28 or later.

toolchain=$deps/glibc-2.28
elfutils=$deps/elfutils

# configure_for_old_glibc BUILD OPTION...
configure_for_old_glibc() {
  local compiler=$toolchain/bin/x86_64-conda-linux-gnu headers=$1/headers
  link_portable_headers "$headers"
  mkdir -p "$1/pkgconfig" "$1/archives"
  ln -sf /usr/lib/x86_64-linux-gnu/libiberty.a "$1/archives"
  ln -sf "$elfutils"/lib/pkgconfig/{libdw,libelf,zlib,liblzma,libzstd}.pc "$1/pkgconfig"
  # Old systems have an old libstdc++, so the command brings its own, as the library always does.
  CC=$compiler-gcc CXX=$compiler-g++ configure_in "$1" --prefix=/opt/vramshim --libdir=lib \
    -Ddebug=false --pkg-config-path="$1/pkgconfig" \
    -Dheaders_hip="$headers" -Dcpp_args="'-isystem$headers'" \
    -Dcpp_link_args="-static-libstdc++ '-L$1/archives' '-L$elfutils/lib' '-Wl,-rpath,$elfutils/lib'" "${@:2}"
}

# bundle_libraries COMMAND FOLDER: libdw and what it needs, which containers often lack.
bundle_libraries() {
  local name
  mkdir -p "$2"
  for name in $(patchelf --print-needed "$1"); do
    [[ -e $elfutils/lib/$name && $name != libgcc_s.* && ! -e $2/$name ]] || continue
    cp -L "$elfutils/lib/$name" "$2"
    bundle_libraries "$2/$name" "$2"
  done
}

make_tarball() {
  [[ $(uname -m) == x86_64 ]] || fail "the tarball can be built only on x86-64"
  scripts/setup tarball
  local build=$out/tarball tree=$scratch/tarball
  say "building in $build"
  configure_for_old_glibc "$build"
  compile_in "$build"
  stage "$build" "$tree"

  # In a folder of their own, so that no program under the preload ever loads them.
  bundle_libraries "$tree/bin/vramshim" "$tree/lib/vramshim"
  # shellcheck disable=SC2016
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib/vramshim' "$tree/bin/vramshim"
  patchelf --remove-rpath "$tree/lib/libvramshim.so" # conda's compiler adds its own folder
  cp packaging/NOTICES.bundled /usr/share/common-licenses/{GPL-3,LGPL-3} "$tree/share/doc/vramshim"

  local name=vramshim-$version-linux-x86_64
  mv "$tree" "$scratch/$name"
  tar -C "$scratch" --owner=0 --group=0 --sort=name -czf "$out/$name.tar.gz" "$name"
  echo "$out/$name.tar.gz"
}
