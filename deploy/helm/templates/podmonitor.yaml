{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "lastcall.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml (merge (include "lastcall.labels" . | fromYaml) .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lastcall.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
