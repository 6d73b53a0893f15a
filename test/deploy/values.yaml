# What people who come from another handler set.
podLabels: {team: platform, app.kubernetes.io/name: other}
podAnnotations: {prometheus.io/scrape: "true"}
updateStrategy:
  rollingUpdate: {maxUnavailable: 3}
serviceAccount: {create: false, name: existing}
extraVolumes:
  - {name: roots, configMap: {name: roots}}
extraVolumeMounts:
  - {name: roots, mountPath: /etc/ssl/private-roots}
webhook: {secretName: hooks, templateConfigMap: bodies, templateKey: teams}
prometheusRule: {enabled: true, labels: {release: monitoring}}
dashboard: {enabled: true, namespace: grafana}
flags: {taint: "example.com/going=yes:NoSchedule"}
tolerations:
  - {key: gpu, operator: Exists}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: pool, operator: In, values: [a]}]
        - matchFields: [{key: metadata.name, operator: In, values: [b]}]
