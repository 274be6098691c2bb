# shellcheck shell=bash disable=SC2154
# The tree that the wheel and the tarball hold. It runs wherever it lies, on glibc 2.28 or later.

toolchain=$deps/glibc-2.28
elfutils=$deps/elfutils

# configure_for_old_glibc BUILD OPTION...
configure_for_old_glibc() {
  local compiler=$toolchain/bin/x86_64-conda-linux-gnu headers=$1/headers
  link_portable_headers "$headers"
  mkdir -p "$1/pkgconfig" "$1/archives"
  ln -sf /usr/lib/x86_64-linux-gnu/lib{iberty,ncursesw,tinfo}.a "$1/archives"
  ln -sf "$elfutils"/lib/pkgconfig/{libdw,libelf,zlib,liblzma,libzstd}.pc "$1/pkgconfig"
  # conda-forge's ncurses names the folders of terminfo by number, and so finds no system's own.
  printf '%s\n' 'Name: ncursesw' 'Description: The archives of this system' 'Version: 6' \
    'Libs: -l:libncursesw.a -l:libtinfo.a -ldl' >"$1/pkgconfig/ncursesw.pc"
  # Old systems have an old libstdc++, so the command brings its own, as the library always does.
  CC=$compiler-gcc CXX=$compiler-g++ configure_in "$1" --prefix=/opt/vramshim --libdir=lib \
    -Ddebug=false --pkg-config-path="$1/pkgconfig" \
    -Dheaders_hip="$headers" -Dcpp_args="'-isystem$headers'" \
    -Dcpp_link_args="-static-libstdc++ '-L$1/archives' '-L$elfutils/lib' '-Wl,-rpath,$elfutils/lib'" "${@:2}"
}

patch_elf() { "$deps/package-tools/bin/patchelf" "$@"; }

# bundle FOLDER LIBRARY NAME: copies it as FOLDER/NAME, with what it needs. All get sonames of our
# own, or the loader would give them to a program that asks for its own copies later.
bundle() {
  local copy=$1/$3
  [[ ! -e $copy ]] || return 0
  install -D -m 644 "$2" "$copy"
  # shellcheck disable=SC2016
  patch_elf --set-soname "vramshim-${2##*/}" --force-rpath --set-rpath '$ORIGIN' "$copy"
  bundle_needs "$1" "$copy"
}

# bundle_needs FOLDER FILE
bundle_needs() {
  local needed
  for needed in $(patch_elf --print-needed "$2"); do
    [[ -e $elfutils/lib/$needed && $needed != libgcc_s.* && ! -e $1/$needed ]] || continue
    bundle "$1" "$elfutils/lib/$needed" "vramshim-$needed"
    patch_elf --replace-needed "$needed" "vramshim-$needed" "$2"
  done
}

# libdw works only with the libelf of its own release, and a program may have another: ROCm does.
rename_libelf_symbols() {
  nm --dynamic --defined-only --without-symbol-versions "$elfutils/lib/libelf.so.1" |
    awk '$2 != "A" { print $3, "vramshim_" $3 }' | sort -u >"$scratch/libelf-names"
  patch_elf --rename-dynamic-symbols "$scratch/libelf-names" "$@"
}

# portable_tree FOLDER: builds it, and sets $version.
portable_tree() {
  [[ $(uname -m) == x86_64 ]] || fail "the wheel and the tarball can be built only on x86-64"
  scripts/setup portable
  local build=$out/portable bundled=$1/lib/vramshim command=$1/bin/vramshim
  say "building in $build"
  configure_for_old_glibc "$build"
  compile_in "$build"
  stage "$build" "$1"

  # The library opens these two by name, on a system that has none.
  bundle "$bundled" "$deps/libunwind/lib/libunwind.so.8" libunwind.so.8
  bundle "$bundled" "$elfutils/lib/libdw.so.1" libdw.so.1
  bundle_needs "$bundled" "$command"
  rename_libelf_symbols "$command" "$bundled"/{libdw,vramshim-libelf}.so.1
  # shellcheck disable=SC2016
  patch_elf --force-rpath --set-rpath '$ORIGIN/../lib/vramshim' "$command"
  patch_elf --remove-rpath "$1/lib/libvramshim.so" # conda's compiler adds its own folder
  cp packaging/NOTICES.bundled /usr/share/common-licenses/{GPL-3,LGPL-3} "$1/share/doc/vramshim"
}
