image:
  # No image is published yet: push one with `make push`, and name it here.
  repository: registry.example.com/lastcall
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Any flag of `lastcall run`, without its dashes. A list repeats the flag.
# The agent's rights follow override-budgets, surge, endpoint-delay,
# notify, node-conditions, max-concurrent, record and dry-run.
#   flags:
#     surge: all
#     "on": [rebalance=drain]
flags: {}
# More environment variables, as in a container's spec.
env: []
podLabels: {}
podAnnotations: {}
# As in a pod's and a container's spec.
extraVolumes: []
extraVolumeMounts: []
# A node must never have two agents, so maxSurge has to stay 0.
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}

# With false the chart installs only the rights, the policy and the Drain
# resource, for agents that run on the hosts.
daemonSet:
  enabled: true

# The pool to protect. By default, every Linux node but Fargate's.
nodeSelector: {}
affinity: {}
# The agent has to outlast every taint of a node that is going. Its own
# taint is added to any other list.
tolerations:
  - operator: Exists

# An admission webhook that holds the evictions of other drainers, such as
# Karpenter or a node upgrade, until the pod is replaced. It needs two nodes, and
# serves the whole cluster: turn it on in one release.
gate:
  enabled: false
  # The longest that it holds a pod.
  timeout: 5m
  # Without this, Helm makes a certificate that lasts ten years.
  certManager:
    enabled: false
  # The firewall of a private GKE cluster lets the control plane reach this port.
  port: 10250
  nodeSelector: {}
  tolerations: []
  priorityClassName: system-cluster-critical
  env: []
  resources:
    requests:
      cpu: 100m
      memory: 32Mi
    limits:
      memory: 256Mi

webhook:
  # A Secret in the release's namespace that holds the receivers, one to a line.
  secretName: ""
  urlKey: url
  # A key of that Secret with headers, one "Name: value" to a line.
  headersKey: ""
  # A ConfigMap in that namespace with a template for the body, and its key.
  templateConfigMap: ""
  templateKey: template

# The Drain resources that lastcall history reads.
records:
  # Install their definition. It stays, with the records, after an uninstall.
  installCRD: true
  # A daily CronJob deletes the records that are older. With "" there is none.
  keep: 30d

# Hold a reboot or a poweroff until the node is drained. The agent then runs as
# uid 0, with no capabilities and no AppArmor profile, and mounts the host's
# /run/dbus. It can then reboot the machine too; flags.reboot-sentinel mounts
# that file's folder.
logind:
  enabled: false

# Confine the agent's token to its own node.
admissionPolicy:
  enabled: true

# Keep the agents' cordons, lists and reports in separate queues of the API server.
flowSchemas:
  enabled: true

# Probes and metrics, on the host's network. The port is on loopback unless the
# PodMonitor is on.
port: 9740
podMonitor:
  enabled: false
  interval: 15s
  labels: {}
# The alerts and the dashboard cover every agent: turn them on in one release.
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar, by default in the release's namespace.
dashboard:
  enabled: false
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

serviceAccount:
  # With false, name an account that exists and that nothing else uses.
  create: true
  name: ""
  # For example eks.amazonaws.com/role-arn.
  annotations: {}
priorityClassName: system-node-critical
# Outside kube-system, the quota that GKE requires for that class.
resourceQuota:
  enabled: true
# The host's resolver, as a drain may be evicting the cluster's DNS. For a
# webhook that names a Service, use ClusterFirstWithHostNet.
dnsPolicy: Default
# On a busy node the agent gets no more CPU than it requests, and a drain takes
# far more than idling does. There is no CPU limit, as throttling would come out
# of the pods' grace.
resources:
  requests:
    cpu: 100m
    memory: 32Mi
  limits:
    memory: 256Mi
