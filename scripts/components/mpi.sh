# shellcheck shell=bash
# Sourced by scripts/setup: the real mpirun.
apt_install openmpi-bin
