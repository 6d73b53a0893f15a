# make packages sets ARCH and VERSION.
name: lastcall
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The lastcall authors
description: Drains a Kubernetes node before its machine goes away
homepage: https://github.com/lastcall-agent/lastcall
license: Apache-2.0
contents:
  - {src: "dist/lastcall-linux-${ARCH}", dst: /usr/bin/lastcall, expand: true, file_info: {mode: 0755}}
  - {src: lastcall, dst: /usr/bin/kubectl-lastcall, type: symlink}
  - {src: packaging/systemd/lastcall.service, dst: /usr/lib/systemd/system/lastcall.service}
  - {src: packaging/systemd/raise-logind-limit, dst: /usr/libexec/lastcall-raise-logind-limit, file_info: {mode: 0755}}
  - {src: packaging/systemd/crio-scope.conf, dst: /usr/lib/systemd/system/crio-.scope.d/lastcall.conf}
  - {src: packaging/systemd/needs-restarting, dst: /usr/libexec/lastcall-needs-restarting, file_info: {mode: 0755}, packager: rpm}
  - {src: packaging/systemd/lastcall-needs-restarting.service, dst: /usr/lib/systemd/system/lastcall-needs-restarting.service, packager: rpm}
  - {src: packaging/systemd/lastcall-needs-restarting.timer, dst: /usr/lib/systemd/system/lastcall-needs-restarting.timer, packager: rpm}
  # It may come to hold a webhook's URL.
  - {src: packaging/systemd/lastcall.default, dst: /etc/default/lastcall, type: config|noreplace, file_info: {mode: 0600}}
  - {src: LICENSE, dst: /usr/share/doc/lastcall/copyright}
scripts:
  postinstall: packaging/scripts/postinstall.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/postremove.sh
