#!/bin/sh
set -e
case $1 in
# After a removal that keeps the settings, dpkg takes the next install for an upgrade.
remove) touch /var/lib/lastcall-removed ;;
purge) rm -f /var/lib/lastcall-removed ;;
0) ;;
*) exit 0 ;;
esac
[ -d /run/systemd/system ] || exit 0
rm -f /run/systemd/logind.conf.d/*_lastcall.conf
systemctl daemon-reload
systemctl kill -s HUP --kill-who=main systemd-logind.service || true
