{{- $flags := include "lastcall.flags" . | fromJson -}}
{{- $overrides := ne (toString (get $flags "override-budgets")) "false" -}}
{{- $surges := ne (toString $flags.surge) "off" -}}
{{- $withdraws := not (regexMatch "^(0+(\\.0*)?[a-z]*)+$" (toString (get $flags "endpoint-delay"))) -}}
{{- $dry := get $flags "dry-run" -}}
{{- $gated := (include "lastcall.gate" . | fromJson).enabled -}}
{{- $records := include "lastcall.records" . -}}
{{- if dig "serviceAccount" "create" true .Values.AsMap -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lastcall.serviceAccount" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "lastcall.clusterName" . }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
rules:
  # Watch this node and its pods; in a drain, also cordoned nodes and other replicas.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- if not $dry }}
  # Cordon, evict and report.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  {{- if ne (toString (get $flags "node-conditions")) "false" }}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}
  # See lastcall pause.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get], resourceNames: [lastcall-pause]}
  {{- if $overrides }}
  # Override a budget once a pod can wait no longer.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if or $overrides $withdraws }}
  # Take a pod out of its endpoints, or mark it as disrupted.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
  {{- if or $surges $flags.notify $gated }}
  # Start replacements first, give pods the notice, and answer the gate.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if $gated }}
  # Let doctor tell a gate that is down from none.
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  {{- end }}
  {{- end }}
  {{- if or (not $dry) $records }}
  # Find the volumes that tie a pod to this node, or that must be unmounted.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  # See whether a disruption fails a Job.
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  {{- if or $surges $withdraws }}
  # Work out how many replicas a workload needs, and has.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list]}
  {{- end }}
  {{- end }}
  {{- if $records }}
  # Keep a record of each drain.
  - {apiGroups: [lastcall-agent.github.io], resources: [drains], verbs: [create, get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "lastcall.clusterName" . }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "lastcall.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "lastcall.serviceAccount" . }}, namespace: {{ .Release.Namespace }}}
{{- if not $dry }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "lastcall.clusterName" . }}
  namespace: {{ get $flags "lease-namespace" }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
rules:
  # Take turns at soft drains. RBAC cannot limit a create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames:
      {{- range until (int (get $flags "max-concurrent" | default 1)) }}
      - lastcall-soft-drain-{{ . }}
      {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "lastcall.clusterName" . }}
  namespace: {{ get $flags "lease-namespace" }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "lastcall.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "lastcall.serviceAccount" . }}, namespace: {{ .Release.Namespace }}}
{{- end }}
