{{- $gate := include "lastcall.gate" . | fromJson }}
{{- $classes := list }}
{{- if and (include "lastcall.runsPods" .) (hasPrefix "system-" (toString .Values.priorityClassName)) }}{{ $classes = append $classes .Values.priorityClassName }}{{ end }}
{{- if and $gate.enabled (hasPrefix "system-" $gate.priorityClassName) }}{{ $classes = append $classes $gate.priorityClassName }}{{ end }}
{{- if and $classes (ne .Release.Namespace "kube-system") (dig "resourceQuota" "enabled" true .Values.AsMap) -}}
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
      - {scopeName: PriorityClass, operator: In, values: [{{ join ", " (uniq $classes) }}]}
{{- end }}
