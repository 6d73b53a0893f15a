{{- define "lastcall.name" -}}
{{- ternary .Release.Name (printf "%s-lastcall" .Release.Name) (contains "lastcall" .Release.Name) -}}
{{- end }}

{{/* Releases of one name in two namespaces must not share cluster-wide objects. */}}
{{- define "lastcall.clusterName" -}}
{{ include "lastcall.name" . }}{{ if ne .Release.Namespace "kube-system" }}-{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "lastcall.labels" -}}
app.kubernetes.io/name: lastcall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The flags as JSON, with the chart's defaults. YAML reads a bare on as true and off as false. */}}
{{- define "lastcall.flags" -}}
{{- $flags := deepCopy .Values.flags }}
{{- if hasKey $flags "true" }}{{ $_ := set $flags "on" (get $flags "true") }}{{ $_ := unset $flags "true" }}{{ end }}
{{- if eq (toString $flags.surge) "false" }}{{ $_ := set $flags "surge" "off" }}{{ end }}
{{- $_ := set $flags "lease-namespace" (get $flags "lease-namespace" | default .Release.Namespace) }}
{{- if and .Values.logind.enabled $flags.source (ne (toString $flags.source) "auto") }}
{{- $_ := set $flags "source" (ternary "logind" (printf "%s,logind" (join "," $flags.source)) (eq (toString $flags.source) "none")) }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* Not empty if the agent keeps records. A dry run does so only when asked. */}}
{{- define "lastcall.records" -}}
{{- $asked := lower (toString (get .Values.flags "record")) }}
{{- if ternary (not (get .Values.flags "dry-run")) (not (regexMatch "^(false|f|no|n|off|0)$" $asked)) (eq $asked "") }}true{{ end }}
{{- end }}

{{- define "lastcall.image" -}}
image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Values that a release may lack are read with dig, as helm upgrade --reuse-values drops new defaults. */}}
{{- define "lastcall.runsPods" -}}
{{- if dig "daemonSet" "enabled" true .Values.AsMap }}true{{ end }}
{{- end }}

{{- define "lastcall.serviceAccount" -}}
{{- $name := dig "serviceAccount" "name" "" .Values.AsMap }}
{{- if not (or $name (dig "serviceAccount" "create" true .Values.AsMap)) }}
{{- fail "serviceAccount.create=false needs serviceAccount.name, the account to give the agent's rights to" }}
{{- end }}
{{- $name | default (include "lastcall.name" .) }}
{{- end }}

{{/* The keys of the agent's taint as JSON: the default, and any that --taint names. */}}
{{- define "lastcall.taintKeys" -}}
{{- $keys := list "status-taint.cluster-autoscaler.kubernetes.io/lastcall" }}
{{- $key := regexFind "^[^=:]*" (toString (get .Values.flags "taint")) }}
{{- if not (regexMatch "^(|none|false|f|no|n|off|0)$" (lower $key)) }}{{ $keys = append $keys $key }}{{ end }}
{{- toJson (uniq $keys) }}
{{- end }}

{{/* A pod is not made again on a node whose taint it does not tolerate, ours included. */}}
{{- define "lastcall.tolerations" -}}
{{- $tolerations := .Values.tolerations | default list }}
{{- if not (has (dict "operator" "Exists") $tolerations) }}
{{- range include "lastcall.taintKeys" . | fromJsonArray }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
{{- end }}
{{- end }}
{{- toYaml $tolerations }}
{{- end }}

{{/* Fargate runs no DaemonSet. Any one term admits a node, so each has to say so. */}}
{{- define "lastcall.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $notFargate := dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate") }}
{{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list $affinity | default (list dict) }}
{{- range $terms }}{{ $_ := set . "matchExpressions" (append (.matchExpressions | default list) $notFargate) }}{{ end }}
{{- toYaml (mergeOverwrite $affinity (dict "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms)))) }}
{{- end }}
