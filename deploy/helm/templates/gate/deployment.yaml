{{- $gate := include "lastcall.gate" . | fromJson }}
{{- if $gate.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  replicas: 2
  # A third replica would find no node in a cluster of two.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{- include "lastcall.gateLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lastcall.gateLabels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $gate.name }}
      priorityClassName: {{ $gate.priorityClassName | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      nodeSelector: {{- toYaml (merge ($gate.nodeSelector | default dict) (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      {{- with $gate.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "lastcall.gateLabels" . | nindent 18 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gate
          {{- include "lastcall.image" . | nindent 10 }}
          args:
            - gate
            - --listen=:{{ $gate.port }}
            - --tls-cert-file=/etc/lastcall/tls/tls.crt
            - --tls-key-file=/etc/lastcall/tls/tls.key
            - --gate-timeout={{ $gate.timeout }}
          {{- with $gate.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $gate.port }}}
          # An eviction that is sent to a replica which has stopped is not held. So it
          # stops between two tries of the drainer that evicted it, which are 5 s or 10 s apart.
          lifecycle:
            preStop: {sleep: {seconds: 8}}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 5
          resources: {{- toYaml $gate.resources | nindent 12 }}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tls, mountPath: /etc/lastcall/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ $gate.name }}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lastcall.gateLabels" . | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  selector: {{- include "lastcall.gateLabels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml (merge (include "lastcall.gateLabels" . | fromYaml) .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lastcall.gateLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: https
      scheme: https
      interval: {{ .Values.podMonitor.interval }}
      tlsConfig:
        serverName: {{ $gate.name }}.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ $gate.name }}, key: ca.crt}
{{- end }}
{{- end }}
