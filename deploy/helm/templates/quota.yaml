{{- $critical := and (hasPrefix "system-" (toString .Values.priorityClassName)) (ne .Release.Namespace "kube-system") }}
{{- if and $critical (include "lastcall.runsPods" .) (dig "resourceQuota" "enabled" true .Values.AsMap) -}}
# Outside kube-system, GKE admits a pod of a system priority class only under a
# quota for that class. This one limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "lastcall.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
