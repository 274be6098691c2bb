# shellcheck shell=bash
# Sourced by scripts/setup: what the tests of the installation and of vramshim doctor run.
apt_install dpkg-dev groff-base libcap2-bin bash-completion zsh fish
package_tools
