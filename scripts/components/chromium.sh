# shellcheck shell=bash
# Sourced by scripts/setup: a real browser for the report's page. Ubuntu has it only as a snap.
if available chromium; then apt_install chromium; fi
