# shellcheck shell=bash disable=SC2154
# Sourced by scripts/package: the portable tree, to unpack anywhere.

make_tarball() {
  portable_tree "$scratch/tarball"
  local name=vramshim-$version-linux-x86_64
  mv "$scratch/tarball" "$scratch/$name"
  tar -C "$scratch" --owner=0 --group=0 --sort=name -czf "$out/$name.tar.gz" "$name"
  echo "$out/$name.tar.gz"
}
