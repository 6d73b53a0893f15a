{{- $name := "drains.lastcall-agent.github.io" }}
{{- /* Several releases share one definition, which the first to install it owns. */}}
{{- $installed := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- $owner := dig "metadata" "annotations" dict $installed }}
{{- $ours := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if and (dig "records" "installCRD" true .Values.AsMap) (or (not $installed) $ours) -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec: {{- (.Files.Get "drains.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
