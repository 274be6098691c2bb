# shellcheck shell=bash
# Sourced by scripts/setup: the real `go tool pprof`. Later releases compile it at its first use.
conda_package go go-nocgo=1.23
