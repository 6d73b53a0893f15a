{{- $gate := include "lastcall.gate" . | fromJson }}
{{- if $gate.enabled }}
{{- $host := printf "%s.%s.svc" $gate.name .Release.Namespace }}
{{- $secret := dict }}
{{- if $gate.certManager.enabled }}
# The certificate has a CA of its own, so that a renewal changes nothing that the API server trusts.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $gate.name }}-root
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $gate.name }}-ca
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  isCA: true
  commonName: lastcall-gate-ca
  duration: 87600h0m0s
  secretName: {{ $gate.name }}-ca
  issuerRef: {name: {{ $gate.name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  ca: {secretName: {{ $gate.name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
spec:
  dnsNames: [{{ $host }}]
  secretName: {{ $gate.name }}
  issuerRef: {name: {{ $gate.name }}}
{{- else }}
{{- /* An upgrade keeps the certificate. To renew it, delete the Secret first. */}}
{{- $secret = (lookup "v1" "Secret" .Release.Namespace $gate.name).data | default dict }}
{{- if not (hasKey $secret "ca.crt") }}
{{- $ca := genCA "lastcall-gate-ca" 3650 }}
{{- $pair := genSignedCert "lastcall-gate" nil (list $host) 3650 $ca }}
{{- $secret = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $gate.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $secret | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $gate.clusterName }}
  labels: {{- include "lastcall.gateLabels" . | nindent 4 }}
  {{- if $gate.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $gate.name }}
  {{- end }}
webhooks:
  - name: gate.lastcall-agent.github.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    # It keeps an eviction open for up to 7 s while the pod leaves its endpoints.
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    # lastcall's own evictions have a deadline, and must not wait for a gate that is slow.
    objectSelector:
      matchExpressions: [{key: lastcall/own, operator: DoesNotExist}]
    clientConfig:
      service: {name: {{ $gate.name }}, namespace: {{ .Release.Namespace }}, path: /evictions}
      {{- with get $secret "ca.crt" }}
      caBundle: {{ . }}
      {{- end }}
{{- end }}
