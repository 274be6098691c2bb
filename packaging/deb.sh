# shellcheck shell=bash disable=SC2154
# Sourced by scripts/package: the Debian package.

# needed_packages FILE...
needed_packages() {
  mkdir -p "$scratch/debian" # dpkg-shlibdeps runs only in a source package
  touch "$scratch/debian/control"
  (cd "$scratch" && dpkg-shlibdeps --warnings=0 -O "$@") | sed -n 's/^shlibs:Depends=//p'
}

make_deb() {
  local build=${from:-$out/deb} tree=$scratch/deb
  if [[ -z $from ]]; then
    scripts/setup deb
    say "building in $build"
    configure_in "$build" --prefix=/usr -Ddebug=false
    compile_in "$build"
  fi
  stage "$build" "$tree/usr"

  local docs=$tree/usr/share/doc/vramshim library architecture depends size
  cat "$docs/LICENSE" <(echo) "$docs/NOTICES" >"$docs/copyright"
  mv "$tree"/usr/share/zsh/{site-functions,vendor-completions} # where Debian's zsh looks
  gzip -9n "$tree/usr/share/man/man1/vramshim.1"
  library=$(find "$tree" -name libvramshim.so)
  chmod 644 "$library"

  architecture=$(dpkg --print-architecture)
  depends=$(needed_packages "$tree/usr/bin/vramshim" "$library")
  size=$(du -sk "$tree" | cut -f1)
  mkdir "$tree/DEBIAN"
  sed -e "s/@version@/$version/" -e "s/@architecture@/$architecture/" -e "s/@size@/$size/" \
    -e "s/@depends@/$depends/" packaging/control.in >"$tree/DEBIAN/control"
  echo 'activate-noawait ldconfig' >"$tree/DEBIAN/triggers"
  (cd "$tree" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)

  local package=$out/vramshim_${version}_$architecture.deb
  quietly dpkg-deb --root-owner-group --build "$tree" "$package"
  echo "$package"
}
