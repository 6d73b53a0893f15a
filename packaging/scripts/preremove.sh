#!/bin/sh
# dpkg passes "remove" and rpm 0, unless this is an upgrade.
set -e
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
[ ! -d /run/systemd/system ] || systemctl stop lastcall.service || true
! command -v systemctl >/dev/null || systemctl disable --quiet lastcall.service || true
