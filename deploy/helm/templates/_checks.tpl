{{/* Refuses flags that would render, and could never work in the agent's pod. */}}
{{- define "lastcall.checkFlags" -}}
{{- $flags := include "lastcall.flags" . | fromJson }}

{{- $known := .Files.Get "flags.txt" | trim | splitList "\n" }}
{{- $renamed := dict
  "reboot-days" "maintenance-window" "start-time" "maintenance-window" "end-time" "maintenance-window" "time-zone" "maintenance-window"
  "concurrency" "max-concurrent" "lock-release-delay" "reboot-cooldown" "drain-timeout" "soft-timeout" "drain-delay" "lb-delay"
  "notify-url" "webhook-url" "webhook-headers" "webhook-header" "taint-node" "taint" "json-logging" "log-format" }}
{{- range $name, $_ := $flags }}
{{- if hasKey $renamed $name }}
{{- fail (printf "flags.%s is no flag of lastcall: use flags.%s, as docs/migrating.md describes" $name (get $renamed $name)) }}
{{- else if not (has $name $known) }}
{{- fail (printf "flags.%s is no flag of lastcall: use one of %s" $name (join ", " $known)) }}
{{- end }}
{{- end }}

{{- $command := get $flags "reboot-command" | toString }}
{{- $mounted := false }}
{{- range .Values.extraVolumeMounts }}
{{- $mounted = or $mounted (hasPrefix .mountPath (trimAll " \"'" $command)) }}
{{- end }}
{{- if and $command (not $mounted) }}
{{- fail "flags.reboot-command runs in the agent's image, which has no other program and cannot reach the host's: remove it and set logind.enabled=true, or give the whole path of a program in extraVolumeMounts" }}
{{- end }}

{{- $sentinel := get $flags "reboot-sentinel" | toString }}
{{- if hasPrefix "/sentinel/" (clean $sentinel) }}
{{- fail (printf "flags.reboot-sentinel is a path on the host, and %s is one in kured's pod: use /run/%s" $sentinel (base $sentinel)) }}
{{- end }}
{{- if and $sentinel (or (not (isAbs $sentinel)) (eq (dir $sentinel) "/") (hasSuffix "/" $sentinel)) }}
{{- fail "flags.reboot-sentinel must be the whole path of a file in a folder, such as /run/reboot-required" }}
{{- end }}
{{- if and $sentinel (not .Values.logind.enabled) (not $command) (not (get $flags "dry-run")) }}
{{- fail "flags.reboot-sentinel needs logind.enabled=true, through which the agent reboots" }}
{{- end }}

{{- $urls := get $flags "webhook-url" }}
{{- range (ternary $urls (list $urls) (kindIs "slice" $urls)) }}
{{- if and . (not (regexMatch "^\\s*[\"']?(?i:https?)://" (toString .))) }}
{{- fail "flags.webhook-url must start with https:// or http://: for kured's slack:// and its like, use the service's own webhook URL" }}
{{- end }}
{{- end }}
{{- end }}
