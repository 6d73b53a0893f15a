{{- /*
All agents are one user, and the server tells flows apart only by user or by
namespace. So every call that has no namespace would be one flow, in which a
cordon waits behind other nodes' lists. Each FlowSchema has flows of its own,
so there is one for each kind of call.
*/ -}}
{{- if dig "flowSchemas" "enabled" true .Values.AsMap }}
{{- $flows := list
  (dict "name" "cordon" "level" "workload-high" "verbs" "get, patch" "groups" `""` "resources" "nodes, nodes/status")
  (dict "name" "nodes" "level" "workload-high" "verbs" "list, watch" "groups" `""` "resources" "nodes")
  (dict "name" "pods" "level" "workload-low" "verbs" "list" "groups" `""` "resources" "pods")
  (dict "name" "reports" "level" "workload-low" "verbs" `"*"` "groups" `"", lastcall-agent.github.io` "resources" "drains, events")
  (dict "name" "other" "level" "workload-high" "verbs" `"*"` "groups" `"*"` "resources" `"*"`)
}}
{{- range $i, $flow := $flows }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "lastcall.clusterName" $ }}{{ if ne .name "other" }}-{{ .name }}{{ end }}
  labels: {{- include "lastcall.labels" $ | nindent 4 }}
spec:
  # Ahead of kube-system-service-accounts, which has 900.
  matchingPrecedence: {{ add 890 $i }}
  priorityLevelConfiguration: {name: {{ .level }}}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "lastcall.serviceAccount" $ }}, namespace: {{ $.Release.Namespace }}}
      resourceRules:
        - {verbs: [{{ .verbs }}], apiGroups: [{{ .groups }}], resources: [{{ .resources }}], {{ if ne .name "pods" }}namespaces: ["*"], {{ end }}clusterScope: true}
{{- end }}
{{- end }}
