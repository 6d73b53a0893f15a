{{- /*
An eviction keeps its seat in the API server while the gate decides. In the
drainer's priority level, the gate's own calls would wait for those very seats.
*/ -}}
{{- $gate := include "lastcall.gate" . | fromJson }}
{{- if and $gate.enabled (dig "flowSchemas" "enabled" true .Values.AsMap) -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $gate.clusterName }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    limitResponse:
      type: Queue
      queuing: {queues: 8, handSize: 4, queueLengthLimit: 100}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $gate.clusterName }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  matchingPrecedence: 889
  priorityLevelConfiguration: {name: {{ $gate.clusterName }}}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $gate.name }}, namespace: {{ .Release.Namespace }}}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
