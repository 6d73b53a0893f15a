{{/* The gate's values as JSON. helm upgrade --reuse-values drops new defaults, so they are here too. */}}
{{- define "lastcall.gate" -}}
{{- $defaults := dict "enabled" false "timeout" "5m" "port" 10250 "priorityClassName" "system-cluster-critical" "certManager" (dict "enabled" false)
  "resources" (dict "requests" (dict "cpu" "100m" "memory" "32Mi") "limits" (dict "memory" "256Mi")) }}
{{- $gate := mergeOverwrite $defaults (deepCopy (.Values.gate | default dict)) }}
{{- $_ := set $gate "name" (printf "%s-gate" (include "lastcall.name" . | trunc 58 | trimSuffix "-")) }}
{{- $_ := set $gate "clusterName" (printf "%s-gate" (include "lastcall.clusterName" .)) }}
{{- if and $gate.enabled (get .Values.flags "dry-run") }}
{{- fail "gate.enabled needs agents that act, and flags.dry-run has them write nothing: turn one of the two off" }}
{{- end }}
{{- toJson $gate }}
{{- end }}

{{/* The gate knows its own pods by this name, and doctor its webhook. */}}
{{- define "lastcall.gateLabels" -}}
app.kubernetes.io/name: lastcall-gate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}
