{{- $flags := include "lastcall.flags" . | fromJson -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lastcall.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "lastcall.clusterName" . }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
rules:
  # Watch this node and its pods.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- if not (get $flags "dry-run") }}
  # Cordon, evict and report.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  # Tell the volumes of pods that stay from those that must be unmounted.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  {{- if ne (toString (get $flags "override-budgets")) "false" }}
  # Override a budget at a pod's cutoff.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
  {{- if ne (toString $flags.surge) "off" }}
  # Start replacements first.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "lastcall.clusterName" . }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "lastcall.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "lastcall.name" . }}, namespace: {{ .Release.Namespace }}}
{{- if not (get $flags "dry-run") }}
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
  - {kind: ServiceAccount, name: {{ include "lastcall.name" . }}, namespace: {{ .Release.Namespace }}}
{{- end }}
