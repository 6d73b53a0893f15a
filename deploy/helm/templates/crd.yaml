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
spec:
  group: lastcall-agent.github.io
  scope: Cluster
  names: {kind: Drain, singular: drain, plural: drains}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Notice, type: string, jsonPath: .spec.notice.kind}
        - {name: Result, type: string, jsonPath: .status.phase}
        - {name: Pods, type: integer, jsonPath: .status.totals.pods}
        - {name: Down, type: integer, jsonPath: .status.totals.down}
        - {name: Degraded, type: integer, jsonPath: .status.totals.degraded}
        - {name: Killed, type: integer, jsonPath: .status.totals.killed}
        - {name: Lost, type: integer, jsonPath: .status.totals.lost, priority: 1}
        - {name: Age, type: date, jsonPath: .spec.started}
        - {name: Node, type: string, jsonPath: .spec.node, priority: 1}
        - {name: Pool, type: string, jsonPath: .spec.pool, priority: 1}
        - {name: Zone, type: string, jsonPath: .spec.zone, priority: 1}
        - {name: Type, type: string, jsonPath: .spec.instanceType, priority: 1}
        - {name: Harm, type: string, jsonPath: .status.summary, priority: 1}
      schema:
        # Unknown fields are kept, so that a later agent can write under this definition.
        openAPIV3Schema:
          description: The record of one drain of a node. lastcall history shows it.
          type: object
          required: [spec]
          properties:
            spec:
              description: Which drain it was.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [node, started]
              properties:
                node: {type: string, maxLength: 253}
                started: {type: string, format: date-time}
                deadline: {type: string, format: date-time}
                drill: {type: boolean, description: The machine was not going.}
                dryRun: {type: boolean, description: "Nothing was done, and the status is a forecast."}
            status:
              description: How it went, as far as its agent saw.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                phase: {type: string, description: "The result, or unfinished, or dry-run."}
                summary: {type: string, description: The harm in words.}
                {{- range list "workloads" "pods" }}
                {{ . }}:
                  type: array
                  maxItems: 250
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                {{- end }}
{{- end }}
