#!/bin/sh
# The kubelet sets these sysctls, and they are the whole machine's. In the
# caller's mount namespace it finds plain files instead, kept in DIR, which
# already hold what it wants.
# Usage: sysctls.sh DIR
set -eu
for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$1/sysctl-$(basename "${pair%=*}")
	echo "${pair#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${pair%=*}"
done
