# shellcheck shell=bash disable=SC2154
# The step of scripts/release-check that runs the recipes of docs/sharing.md on Debian's Slurm and
# JupyterHub. They get a new root and a network of their own, and end with the step.

step_recipes() {
  local machine=$work/machine-recipes package
  new_root "$machine"
  configure
  compile_in "$BUILD_DIR" libvramshim.so vramshim packaging/{vramshim{,.1,.fish},_vramshim} \
    tests/sim/cuda/libcuda.so.1
  package=$(scripts/package --out "$work/recipes" --from "$BUILD_DIR" deb)
  cp "$package" "$machine/tmp/vramshim.deb"
  # This tells apt to start no service.
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$machine/usr/sbin/policy-rc.d"
  enter "$machine" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o Dpkg::Use-Pty=0 /tmp/vramshim.deb iproute2 \
    slurmctld slurmd slurm-client munge jupyterhub python3-{jupyter-server,ipykernel,websocket}
  cp -L "$BUILD_DIR/tests/sim/cuda/libcuda.so.1" "$machine/usr/local/lib"
  cp -r scripts/release/recipes "$machine/recipes"
  chmod -R a+rX "$machine/recipes" "$machine/usr/local/lib"
  enter "$machine" unshare --net --uts --ipc bash /recipes/inside.sh
}
