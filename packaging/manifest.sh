#!/usr/bin/env bash
# Prints deploy/daemonset.yaml: the chart with its default values.
# Usage: manifest.sh HELM
set -euo pipefail
echo '# Generated from deploy/helm by `make manifest`. Set the image, then apply.'
"$1" template lastcall "$(dirname "$0")/../deploy/helm" --namespace kube-system --kube-version 1.34.0 | grep -v -e '^# Source:' -e '^$'
