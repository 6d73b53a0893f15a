# Generated from deploy/helm by `make manifest`. Set the image, then apply.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lastcall
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
---
# Deletes old records. No agent can: most of their nodes have gone.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lastcall-prune
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: drains.lastcall-agent.github.io
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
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
                workloads:
                  type: array
                  maxItems: 250
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                pods:
                  type: array
                  maxItems: 250
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
rules:
  # Watch this node and its pods; in a drain, also cordoned nodes and other replicas.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # Cordon, evict and report.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # See lastcall pause.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get], resourceNames: [lastcall-pause]}
  # Override a budget once a pod can wait no longer.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # Take a pod out of its endpoints, or mark it as disrupted.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # Start replacements first, give pods the notice, and answer the gate.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  # Find the volumes that tie a pod to this node, or that must be unmounted.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  # See whether a disruption fails a Job.
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  # Work out how many replicas a workload needs, and has.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [list]}
  # Keep a record of each drain.
  - {apiGroups: [lastcall-agent.github.io], resources: [drains], verbs: [create, get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-prune
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
rules:
  - {apiGroups: [lastcall-agent.github.io], resources: [drains], verbs: [deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall}
subjects:
  - {kind: ServiceAccount, name: lastcall, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-prune
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-prune}
subjects:
  - {kind: ServiceAccount, name: lastcall-prune, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lastcall
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
rules:
  # Take turns at soft drains. RBAC cannot limit a create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames:
      - lastcall-soft-drain-0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lastcall
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lastcall}
subjects:
  - {kind: ServiceAccount, name: lastcall, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lastcall
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lastcall
      app.kubernetes.io/instance: "lastcall"
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: lastcall
        app.kubernetes.io/name: lastcall
      annotations:
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      serviceAccountName: lastcall
      priorityClassName: "system-node-critical"
      # EC2's token reply crosses one hop, and GKE's proxy for pods hides preemptions.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lastcall
          image: registry.example.com/lastcall:dev
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --listen=127.0.0.1:9740
            - "--lease-namespace=kube-system"
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: http, containerPort: 9740}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /healthz}
            timeoutSeconds: 5
            # The agent exits by itself if it is stuck. If another program has its port,
            # 15 min between restarts keeps it out of the kubelet's back-off.
            failureThreshold: 90
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /readyz}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 32Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lastcall-prune
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 0
  jobTemplate:
    spec:
      template:
        # It lacks the agent's labels, or the DaemonSet would adopt it.
        spec:
          serviceAccountName: lastcall-prune
          restartPolicy: Never
          enableServiceLinks: false
          nodeSelector: {kubernetes.io/os: linux}
          tolerations: [{key: CriticalAddonsOnly, operator: Exists}, {key: node-role.kubernetes.io/control-plane, operator: Exists}]
          securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: prune
              image: registry.example.com/lastcall:dev
              imagePullPolicy: IfNotPresent
              args: [history, --prune=30d]
              resources:
                limits:
                  memory: 256Mi
                requests:
                  cpu: 100m
                  memory: 32Mi
              securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: lastcall-cordon
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  # Ahead of kube-system-service-accounts, which has 900.
  matchingPrecedence: 890
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: lastcall, namespace: kube-system}
      resourceRules:
        - {verbs: [get, patch], apiGroups: [""], resources: [nodes, nodes/status], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: lastcall-nodes
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  # Ahead of kube-system-service-accounts, which has 900.
  matchingPrecedence: 891
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: lastcall, namespace: kube-system}
      resourceRules:
        - {verbs: [list, watch], apiGroups: [""], resources: [nodes], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: lastcall-pods
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  # Ahead of kube-system-service-accounts, which has 900.
  matchingPrecedence: 892
  priorityLevelConfiguration: {name: workload-low}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: lastcall, namespace: kube-system}
      resourceRules:
        - {verbs: [list], apiGroups: [""], resources: [pods], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: lastcall-reports
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  # Ahead of kube-system-service-accounts, which has 900.
  matchingPrecedence: 893
  priorityLevelConfiguration: {name: workload-low}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: lastcall, namespace: kube-system}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["", lastcall-agent.github.io], resources: [drains, events], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: lastcall
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  # Ahead of kube-system-service-accounts, which has 900.
  matchingPrecedence: 894
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: lastcall, namespace: kube-system}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
# Confines the agent's token to its own node, and to the fields that it uses.
# Evictions are not confined: admission does not see which node they are for.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status, pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [pods]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [leases]}
      - {apiGroups: [lastcall-agent.github.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [drains]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:lastcall'
  variables:
    - name: target
      expression: >-
        request.resource.resource + (request.?subResource.orValue('') == '' ? '' : '/status') +
        (request.operation == 'DELETE' ? ':delete' : '')
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: updates
      expression: request.operation == 'UPDATE'
    - name: nodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: labels
      expression: >-
        variables.target == 'nodes' ? ['node.kubernetes.io/exclude-from-external-load-balancers'] :
        variables.target == 'pods' ? ['pod-template-hash', 'rollouts-pod-template-hash'] : []
    - name: displaced
      expression: "['karpenter.sh/do-not-disrupt', 'cluster-autoscaler.kubernetes.io/safe-to-evict']"
    - name: annotations
      expression: >-
        variables.target == 'nodes' ? ['lastcall/state', 'lastcall/agent', 'lastcall/reboot', 'lastcall/drill',
        'cluster-autoscaler.kubernetes.io/scale-down-disabled'] :
        variables.target == 'pods' ? ['lastcall/released', 'lastcall/notice', 'lastcall/eviction-requested', 'lastcall/eviction-answer'] +
        variables.displaced : []
    # Each of these holds the value before and after the write.
    - name: annotationSets
      expression: "[variables.old.metadata.?annotations.orValue({}), variables.new.metadata.?annotations.orValue({})]"
    - name: conditions
      expression: "[variables.old.status.?conditions.orValue([]), variables.new.status.?conditions.orValue([])]"
    - name: labelSets
      expression: "[variables.old.metadata.?labels.orValue({}), variables.new.metadata.?labels.orValue({})]"
    - name: owners
      expression: "[variables.old.metadata.?ownerReferences.orValue([]), variables.new.metadata.?ownerReferences.orValue([])]"
    - name: taints
      expression: "[variables.old.spec.?taints.orValue([]), variables.new.spec.?taints.orValue([])]"
    - name: released
      expression: variables.annotationSets.map(set, 'lastcall/released' in set)
    - name: revision
      expression: variables.labelSets.map(set, set[?'rollouts-pod-template-hash'].orValue(''))
    - name: replicaSets
      expression: variables.owners.map(list, list.filter(o, o.kind == 'ReplicaSet'))
    - name: rollouts
      expression: variables.owners.map(list, list.filter(o, o.kind == 'Rollout'))
    - name: ready
      expression: variables.conditions.map(list, list.filter(c, c.type == 'Ready'))
    - name: withdrawn
      expression: >-
        variables.ready.map(list, list.exists(c, c.status == 'False' &&
        c.?reason.orValue('') in ['DrainByLastcall', 'ManualDrainByLastcall']))
  validations:
    - message: lastcall may write only its own node and that node's pods
      reason: Forbidden
      expression: >-
        variables.target in ['leases', 'drains'] ||
        (request.resource.resource == 'nodes' ? variables.old.metadata.name : variables.old.spec.?nodeName.orValue(''))
        in variables.nodes
    - message: lastcall may write only its own node's records
      reason: Forbidden
      expression: >-
        variables.target != 'drains' || variables.new.spec.node in variables.nodes &&
        (variables.updates ? variables.old.spec.node in variables.nodes :
        (size(variables.new.spec.node) > 63 || variables.new.metadata.?labels[?'lastcall/node'].orValue('') == variables.new.spec.node &&
        variables.new.metadata.name.startsWith(variables.new.spec.node)) && !has(variables.new.metadata.finalizers))
    - message: lastcall may create only its own Leases
      reason: Forbidden
      expression: variables.target != 'leases' || variables.new.metadata.name.startsWith('lastcall-soft-drain-')
    - message: lastcall may not delete a pod without grace
      reason: Forbidden
      expression: variables.target != 'pods:delete' || dyn(request.options).?gracePeriodSeconds.orValue(1) != 0
    - message: lastcall may change only its own annotations
      reason: Forbidden
      expression: >-
        !variables.updates || variables.annotationSets.all(set, set.all(key, key in variables.annotations ||
        variables.annotationSets[0][?key] == variables.annotationSets[1][?key]))
    - message: lastcall may change only its own labels
      reason: Forbidden
      expression: >-
        !variables.updates || variables.labelSets.all(set, set.all(key, key in variables.labels ||
        variables.labelSets[0][?key] == variables.labelSets[1][?key]))
    - message: lastcall may take a request for a reboot or a drill off its node, and not make one
      reason: Forbidden
      expression: >-
        variables.target != 'nodes' || ['lastcall/reboot', 'lastcall/drill'].all(key,
        !(key in variables.annotationSets[1]) || variables.annotationSets[0][?key] == variables.annotationSets[1][?key])
    - message: lastcall may take a request for an eviction off a pod, and not make one
      reason: Forbidden
      expression: >-
        variables.target != 'pods' || !('lastcall/eviction-requested' in variables.annotationSets[1]) ||
        variables.annotationSets[0][?'lastcall/eviction-requested'] == variables.annotationSets[1][?'lastcall/eviction-requested']
    - message: lastcall may not change finalizers
      reason: Forbidden
      expression: "!variables.updates || variables.old.metadata.?finalizers == variables.new.metadata.?finalizers"
    - message: lastcall may change owners only to release a pod from its own ReplicaSet, and to give it back
      reason: Forbidden
      expression: >-
        !variables.updates || variables.owners[0] == variables.owners[1] ||
        variables.target == 'pods' && true in variables.released &&
        variables.owners[0].filter(o, !(o.kind in ['ReplicaSet', 'Rollout'])) == variables.owners[1].filter(o, !(o.kind in ['ReplicaSet', 'Rollout'])) &&
        (variables.replicaSets[0].map(o, [o.name, o.uid]) == variables.replicaSets[1].map(o, [o.name, o.uid]) ||
        variables.released[0] && size(variables.replicaSets[0]) == 0 && size(variables.replicaSets[1]) == 1) &&
        (variables.released[0] || size(variables.rollouts[0]) == 0) &&
        variables.rollouts[1].all(r, variables.released[1] && variables.replicaSets[1].exists(o, o.name == r.name + '-' + variables.revision[1]))
    - message: lastcall may take a Rollout's label only off a released pod, and put only the same one back
      reason: Forbidden
      expression: >-
        variables.target != 'pods' || variables.revision[0] == variables.revision[1] ||
        variables.released[0] && (variables.revision[1] == '' ? variables.released[1] :
        variables.replicaSets[1].exists(o, o.name.endsWith('-' + variables.revision[1])))
    - message: lastcall may set an autoscaler's annotation only on a released pod, and put it back with the pod
      reason: Forbidden
      expression: >-
        variables.target != 'pods' || variables.displaced.all(key,
        variables.annotationSets[0][?key] == variables.annotationSets[1][?key] ||
        (variables.released[1] ? variables.annotationSets[1][?key].orValue('').matches('^(true|[0-9hms]+)$') : variables.released[0]))
    # A taint with that timeAdded is one that the agent set under an earlier --taint.
    - message: lastcall may change a node's spec only to cordon it and to set its own taint
      reason: Forbidden
      expression: >-
        variables.target != 'nodes' ||
        [variables.old.spec, variables.new.spec].all(spec, spec.all(key, key in ['unschedulable', 'taints'] ||
        variables.old.spec[?key] == variables.new.spec[?key])) &&
        variables.taints.all(list, list.all(t, t.key in ["status-taint.cluster-autoscaler.kubernetes.io/lastcall"] && t.effect != 'NoExecute' ||
        t in variables.taints[0] && (t in variables.taints[1] || t.effect != 'NoExecute' &&
        t.?timeAdded.orValue('') == '2000-01-01T00:00:00Z')))
    - message: lastcall may change a node's status only in the conditions that it has set
      reason: Forbidden
      expression: >-
        variables.target != 'nodes/status' ||
        [variables.old.status, variables.new.status].all(status, status.all(key, key == 'conditions' ||
        variables.old.status[?key] == variables.new.status[?key])) &&
        variables.conditions.all(list, list.all(c, c in variables.conditions[0] && c in variables.conditions[1] ||
        c.type in ['MaintenancePlanned', 'DrainInProgress', 'Drained'] && c.?reason.orValue('') == 'SetByLastcall'))
    - message: lastcall may give the notice only to a pod that asks for it
      reason: Forbidden
      expression: >-
        variables.target != 'pods' || !('lastcall/notice' in variables.annotationSets[1]) ||
        'lastcall/notify' in variables.annotationSets[0] ||
        variables.annotationSets[0][?'lastcall/notice'] == variables.annotationSets[1][?'lastcall/notice']
    - message: lastcall may not change a pod's spec
      reason: Forbidden
      expression: variables.target != 'pods' || variables.old.spec == variables.new.spec
    - message: lastcall may change a pod's status only in the conditions DisruptionTarget and Ready
      reason: Forbidden
      expression: >-
        variables.target != 'pods/status' ||
        [variables.old.status, variables.new.status].all(status, status.all(key, key == 'conditions' ||
        variables.old.status[?key] == variables.new.status[?key])) &&
        variables.conditions[0].filter(c, !(c.type in ['DisruptionTarget', 'Ready'])) ==
        variables.conditions[1].filter(c, !(c.type in ['DisruptionTarget', 'Ready']))
    - message: lastcall may mark a Ready pod unready, and make no pod Ready but one that it has marked
      reason: Forbidden
      expression: >-
        variables.target != 'pods/status' || variables.ready[0] == variables.ready[1] ||
        size(variables.ready[1]) == 1 &&
        (variables.withdrawn[0] || variables.ready[0].exists(c, c.status == 'True')) &&
        (variables.withdrawn[1] || variables.ready[1][0].status == 'True' &&
        !variables.conditions[0].exists(c, c.type == 'ContainersReady' && c.status != 'True'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall
  labels:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/instance: "lastcall"
spec:
  policyName: lastcall
  validationActions: [Deny]
