#!/bin/sh
# dpkg passes "configure" and any earlier version; rpm passes the number of
# versions installed.
set -e
if command -v systemctl >/dev/null && systemctl is-enabled lastcall.service 2>/dev/null | grep -q '^masked'; then
	echo "lastcall.service is masked. To run it: systemctl unmask lastcall && systemctl enable --now lastcall" >&2
	exit 0
fi
fresh=no
if [ "$1" = 1 ] || { [ "$1" = configure ] && { [ -z "${2:-}" ] || [ -e /var/lib/lastcall-removed ]; }; }; then
	fresh=yes
	rm -f /var/lib/lastcall-removed
	! command -v systemctl >/dev/null || systemctl enable --quiet lastcall.service
fi
[ -d /run/systemd/system ] || exit 0

systemctl daemon-reload
if [ $fresh = yes ]; then action=start; else action=try-restart; fi
systemctl $action lastcall.service ||
	echo "lastcall did not start. See journalctl -u lastcall, and edit /etc/default/lastcall." >&2
