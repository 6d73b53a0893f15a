#!/bin/sh
# dpkg passes "remove" and rpm 0, unless this is an upgrade.
set -e
case $1 in
remove) units=lastcall.service ;;
0) units='lastcall.service lastcall-needs-restarting.timer' ;;
*) exit 0 ;;
esac
[ ! -d /run/systemd/system ] || systemctl stop $units || true
! command -v systemctl >/dev/null || systemctl disable --quiet $units || true
