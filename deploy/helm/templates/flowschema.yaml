{{- if ne .Release.Namespace "kube-system" -}}
# Outside kube-system all agents would be one flow in workload-low, with room for
# 300 waiting requests. This gives them what kube-system's accounts get anyway.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "lastcall.clusterName" . }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
spec:
  matchingPrecedence: 900
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "lastcall.serviceAccount" . }}, namespace: {{ .Release.Namespace }}}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
