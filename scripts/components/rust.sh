# shellcheck shell=bash
# Sourced by scripts/setup: a Rust compiler, for the names in a report.
command -v rustc >/dev/null || apt_install rustc
