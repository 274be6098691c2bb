# shellcheck shell=bash disable=SC2154
# Sourced by scripts/package: the portable tree and the Python module, as a wheel.
#
# The tree is the wheel's data, which an installer puts at the root of the environment. So
# bin/vramshim is the command itself. A launcher in Python would change the signal settings and the
# locale that a job inherits.

make_wheel() {
  local tree=$scratch/wheel-tree wheel=$scratch/wheel tools=$deps/package-tools/bin platform
  if [[ -n $from ]]; then
    scripts/setup wheel
    stage "$from" "$tree"
    platform=linux_$(uname -m)
  else
    portable_tree "$tree"
    platform=manylinux_2_28_x86_64
  fi
  local name=vramshim-$version tag=py3-none-$platform
  mkdir -p "$wheel/$name.data"
  mv "$tree" "$wheel/$name.data/data"
  install -D -m 644 -t "$wheel/vramshim" python/vramshim/{__init__.py,py.typed}
  "$tools/python" packaging/wheel_metadata.py "$wheel/$name.dist-info" "$version" "$tag"
  quietly "$tools/wheel" pack --dest-dir "$out" "$wheel"
  echo "$out/$name-$tag.whl"
}
