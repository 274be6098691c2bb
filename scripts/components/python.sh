# shellcheck shell=bash
# Sourced by scripts/setup: the oldest and the newest Python whose frames the library reads.
conda_package python3.9 python=3.9
conda_package python3.15 'python=3.15=*_cp315' # not the free-threaded build
