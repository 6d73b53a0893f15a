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
