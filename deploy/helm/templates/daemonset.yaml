{{- if include "lastcall.runsPods" . }}
{{- $flags := include "lastcall.flags" . | fromJson -}}
{{- $loopback := not .Values.podMonitor.enabled -}}
{{- $sentinel := get $flags "reboot-sentinel" | toString -}}
{{- include "lastcall.checkFlags" . }}
{{- if $sentinel }}{{ $_ := set $flags "reboot-sentinel" (printf "/sentinel/%s" (base $sentinel)) }}{{ end }}
{{- $template := dig "webhook" "templateConfigMap" "" .Values.AsMap }}
{{- $strategy := .Values.updateStrategy | default (dict "rollingUpdate" (dict "maxUnavailable" "10%")) }}
{{- if not (has (toString (dig "rollingUpdate" "maxSurge" 0 $strategy)) (list "0" "0%")) }}
{{- fail "updateStrategy.rollingUpdate.maxSurge must be 0, as two agents on one node would undo each other's changes; raise maxUnavailable instead" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "lastcall.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lastcall.labels" . | nindent 6 }}
  updateStrategy: {{- toYaml (ternary (pick $strategy "type") $strategy (eq (get $strategy "type") "OnDelete")) | nindent 4 }}
  template:
    metadata:
      labels: {{- toYaml (merge (include "lastcall.labels" . | fromYaml) (.Values.podLabels | default dict)) | nindent 8 }}
      {{- /* cluster-autoscaler would evict the agent together with the pods that it is to prepare. */}}
      annotations: {{- toYaml (merge (deepCopy (.Values.podAnnotations | default dict)) (dict "cluster-autoscaler.kubernetes.io/enable-ds-eviction" "false")) | nindent 8 }}
    spec:
      serviceAccountName: {{ include "lastcall.serviceAccount" . }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      # EC2's token reply crosses one hop, and GKE's proxy for pods hides preemptions.
      hostNetwork: true
      dnsPolicy: {{ .Values.dnsPolicy }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector: {{- toYaml (merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      tolerations: {{- include "lastcall.tolerations" . | nindent 8 }}
      affinity: {{- include "lastcall.affinity" . | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        {{- if .Values.logind.enabled }}
        # The bus drops a user that the host does not know.
        runAsUser: 0
        runAsGroup: 0
        # Under AppArmor it refuses a confined container.
        appArmorProfile: {type: Unconfined}
        {{- else }}
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lastcall
          {{- include "lastcall.image" . | nindent 10 }}
          args:
            - run
            - --listen={{ ternary "127.0.0.1" "[$(POD_IP)]" $loopback }}:{{ .Values.port }}
            {{- range $name, $value := $flags }}
            {{- range (ternary $value (list $value) (kindIs "slice" $value)) }}
            - {{ printf "--%s=%s" $name (ternary (toString .) (toJson .) (kindIs "string" .)) | quote }}
            {{- end }}
            {{- end }}
            {{- if .Values.webhook.secretName }}
            - --webhook-url-file=/etc/lastcall/webhook/{{ .Values.webhook.urlKey }}
            {{- end }}
            {{- if $template }}
            - --webhook-template-file=/etc/lastcall/template/{{ dig "webhook" "templateKey" "template" .Values.AsMap }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- if not $loopback }}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- end }}
            {{- if and .Values.webhook.secretName .Values.webhook.headersKey }}
            - name: LASTCALL_WEBHOOK_HEADER
              valueFrom:
                secretKeyRef: {name: {{ .Values.webhook.secretName | quote }}, key: {{ .Values.webhook.headersKey | quote }}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: { {{- if $loopback }}host: 127.0.0.1, {{ end }}port: http, path: /healthz}
            timeoutSeconds: 5
            # The agent exits by itself if it is stuck. If another program has its port,
            # 15 min between restarts keeps it out of the kubelet's back-off.
            failureThreshold: 90
          readinessProbe:
            httpGet: { {{- if $loopback }}host: 127.0.0.1, {{ end }}port: http, path: /readyz}
            timeoutSeconds: 5
            periodSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          {{- if or .Values.logind.enabled .Values.webhook.secretName $sentinel $template .Values.extraVolumes .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $sentinel }}
            - {name: sentinel, mountPath: /sentinel, readOnly: true}
            {{- end }}
            {{- if .Values.logind.enabled }}
            - {name: dbus, mountPath: /run/dbus, readOnly: true}
            {{- end }}
            {{- if .Values.webhook.secretName }}
            - {name: webhook, mountPath: /etc/lastcall/webhook, readOnly: true}
            {{- end }}
            {{- if $template }}
            - {name: template, mountPath: /etc/lastcall/template, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if $sentinel }}
        # The folder, as the file comes and goes.
        - {name: sentinel, hostPath: {path: {{ dir $sentinel | quote }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- if .Values.logind.enabled }}
        # The directory, as a restart of the bus replaces the socket.
        - {name: dbus, hostPath: {path: /run/dbus, type: Directory}}
        {{- end }}
        {{- if .Values.webhook.secretName }}
        - {name: webhook, secret: {secretName: {{ .Values.webhook.secretName | quote }}}}
        {{- end }}
        {{- if $template }}
        - {name: template, configMap: {name: {{ $template | quote }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
          {{- end }}
{{- end }}
