{{- $values := .Values.AsMap }}
{{- if dig "prometheusRule" "enabled" false $values }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "lastcall.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml (merge (include "lastcall.labels" . | fromYaml) (dig "prometheusRule" "labels" dict $values)) | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if dig "dashboard" "enabled" false $values }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lastcall.clusterName" . }}-dashboard
  namespace: {{ dig "dashboard" "namespace" "" $values | default .Release.Namespace }}
  labels: {{- toYaml (merge (include "lastcall.labels" . | fromYaml) (dig "dashboard" "labels" (dict "grafana_dashboard" "1") $values)) | nindent 4 }}
  {{- with dig "dashboard" "annotations" dict $values }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  lastcall.json: | {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
