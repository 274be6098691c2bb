# shellcheck shell=bash disable=SC2154
# Sourced by scripts/setup: a real terminal for vramshim top, and the real nvitop and gpustat in
# .deps/monitors. nvitop needs an older nvidia-ml-py than the other tests use.
apt_install tmux ncurses-base
monitors=(nvitop==1.7.2 gpustat==1.1.1 nvidia-ml-py==13.615.71)
if [[ $(cat "$deps/monitors/spec" 2>/dev/null) != "${monitors[*]}" ]]; then
  say "installing ${monitors[*]} into .deps/monitors"
  rm -rf "$deps/monitors"
  "$deps/venv/bin/pip" install --quiet --target "$deps/monitors" "${monitors[@]}"
  echo "${monitors[*]}" >"$deps/monitors/spec"
fi
