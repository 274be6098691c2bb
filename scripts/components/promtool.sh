# shellcheck shell=bash disable=SC2154
# Sourced by scripts/setup: Prometheus's own checker, as .deps/promtool/promtool. The package is
# only unpacked, since installing prometheus starts a server.
if [[ ! -x $deps/promtool/promtool ]]; then
  update_lists
  promtool_package=prometheus
  if offered promtool; then promtool_package=promtool; fi
  say "unpacking promtool from $promtool_package into .deps/promtool"
  promtool_work=$deps/promtool.partial
  rm -rf "$promtool_work"
  mkdir -p "$promtool_work" "$deps/promtool"
  (cd "$promtool_work" && quietly apt-get download "$promtool_package" && dpkg-deb -x ./*.deb .)
  mv "$promtool_work/usr/bin/promtool" "$deps/promtool"
  rm -rf "$promtool_work"
fi
