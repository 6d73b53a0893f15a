{{- $gate := include "lastcall.gate" . | fromJson }}
{{- if $gate.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $gate.clusterName }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
rules:
  # Read the pod that is to be evicted, and mark it.
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
  # See whether its node is going, and whether it takes requests.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $gate.clusterName }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $gate.clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $gate.name }}, namespace: {{ .Release.Namespace }}}
{{- if .Values.admissionPolicy.enabled }}
---
# Confines the gate's token to its annotation.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $gate.clusterName }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: gate
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $gate.name }}'
  variables:
    - name: metadata
      expression: "[dyn(oldObject).metadata, dyn(object).metadata]"
    - name: annotations
      expression: variables.metadata.map(m, m.?annotations.orValue({}))
  validations:
    - message: lastcall's gate may change nothing of a pod but its annotations
      reason: Forbidden
      expression: >-
        dyn(oldObject).spec == dyn(object).spec &&
        variables.metadata.all(m, m.all(key, key in ['annotations', 'managedFields'] ||
        variables.metadata[0][?key] == variables.metadata[1][?key]))
    - message: lastcall's gate may write only lastcall/eviction-requested, and remove the answer to it
      reason: Forbidden
      expression: >-
        variables.annotations.all(set, set.all(key, key == 'lastcall/eviction-requested' ||
        key == 'lastcall/eviction-answer' && !(key in variables.annotations[1]) ||
        variables.annotations[0][?key] == variables.annotations[1][?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $gate.clusterName }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  policyName: {{ $gate.clusterName }}
  validationActions: [Deny]
{{- end }}
{{- end }}
