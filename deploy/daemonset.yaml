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
  names:
    kind: Drain
    listKind: DrainList
    plural: drains
    singular: drain
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.notice.kind
      name: Notice
      type: string
    - jsonPath: .status.phase
      name: Result
      type: string
    - jsonPath: .status.totals.pods
      name: Pods
      type: integer
    - jsonPath: .status.totals.down
      name: Down
      type: integer
    - jsonPath: .status.totals.degraded
      name: Degraded
      type: integer
    - jsonPath: .status.totals.killed
      name: Killed
      type: integer
    - jsonPath: .status.totals.lost
      name: Lost
      priority: 1
      type: integer
    - jsonPath: .spec.started
      name: Age
      type: date
    - jsonPath: .spec.node
      name: Node
      priority: 1
      type: string
    - jsonPath: .spec.pool
      name: Pool
      priority: 1
      type: string
    - jsonPath: .spec.zone
      name: Zone
      priority: 1
      type: string
    - jsonPath: .spec.instanceType
      name: Type
      priority: 1
      type: string
    - jsonPath: .status.summary
      name: Harm
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Drain is the record of one drain of a node. lastcall history shows
          it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Which drain it was.
            properties:
              cluster:
                description: The agent's --cluster-name.
                type: string
              deadline:
                description: When the machine goes. A soft drain has none.
                format: date-time
                type: string
              drainID:
                description: Identifies the drain, in messages too.
                type: string
              drill:
                description: The machine was not going.
                type: boolean
              dryRun:
                description: Nothing was done, and the status is a forecast.
                type: boolean
              instanceType:
                description: The node's type of machine.
                type: string
              node:
                description: The name of the node.
                maxLength: 253
                type: string
              notice:
                description: The notice. It is absent in a drain that a person runs.
                properties:
                  advisory:
                    description: It is only reported, whatever --on says.
                    type: boolean
                  capped:
                    description: --max-window has brought the deadline forward.
                    type: boolean
                  deadline:
                    description: When the machine goes. A soft notice has none.
                    format: date-time
                    type: string
                  detail:
                    description: A few words for people.
                    type: string
                  due:
                    description: |-
                      When the drain for a far deadline became due. It is kept, as the slow pod that
                      set it is the very one that the drain removes.
                    format: date-time
                    type: string
                  heard:
                    description: When the present deadline, or the soft notice, was
                      first seen.
                    format: date-time
                    type: string
                  holding:
                    description: The machine is waiting for the drain.
                    type: boolean
                  holdsNanos:
                    description: The part of an unreliable window that can be counted
                      on.
                    format: int64
                    type: integer
                  id:
                    description: Tells it from the source's other notices.
                    type: string
                  kind:
                    description: What is to happen to the machine, such as spot or reboot.
                    type: string
                  returnable:
                    description: The source can let the machine go early.
                    type: boolean
                  source:
                    description: Where it came from, such as aws or logind.
                    type: string
                  stale:
                    description: The event was over when first seen. It has no deadline,
                      and is only reported.
                    type: boolean
                  stated:
                    description: The deadline as the source gave it, if it gave one.
                    format: date-time
                    type: string
                  unreliable:
                    description: The machine may go long before the deadline.
                    type: boolean
                type: object
              pool:
                description: The node's pool, by its platform's label.
                type: string
              started:
                description: When the drain began.
                format: date-time
                type: string
              zone:
                description: The node's zone.
                type: string
            required:
            - node
            - started
            type: object
          status:
            description: How it went, as far as its agent saw.
            properties:
              ending:
                description: |-
                  The result, once there is one: complete, partial, missed, failed, cancelled,
                  unreachable or interrupted.
                type: string
              finished:
                description: When the result came. Workloads may recover, and pods stop,
                  after that.
                format: date-time
                type: string
              followedUntil:
                description: When the agent stopped looking at the workloads, if it
                  lived to.
                format: date-time
                type: string
              mounted:
                description: The removed pods' volumes that are still in use.
                items:
                  type: string
                type: array
              phase:
                description: The ending, or else unfinished or dry-run.
                type: string
              pods:
                description: |-
                  The pods, the harmed first. One that came and went during the drain is listed
                  for ten minutes, and then only counted.
                items:
                  description: Pod is one pod's part in a drain.
                  properties:
                    fate:
                      description: One of removed, remaining (it should have stopped,
                        and has not) and left (on purpose).
                      type: string
                    finalizers:
                      description: The finalizers that keep its object, though it has
                        stopped.
                      items:
                        type: string
                      type: array
                    graceSeconds:
                      description: The grace that lastcall gave it.
                      type: number
                    name:
                      description: The pod's name.
                      type: string
                    namespace:
                      description: The pod's namespace.
                      type: string
                    overridden:
                      description: It was deleted, as its eviction was refused or got
                        no answer.
                      type: boolean
                    ownGraceSeconds:
                      description: The grace in its manifest.
                      type: number
                    released:
                      description: When its replacement was asked for.
                      format: date-time
                      type: string
                    stop:
                      description: 'How it ended: clean, killed, lost or unknown.'
                      type: string
                    stopped:
                      description: When its containers had ended.
                      format: date-time
                      type: string
                    told:
                      description: When it began to terminate.
                      format: date-time
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                    why:
                      description: Where it stands, in a few words.
                      type: string
                    withdrawn:
                      description: When it left its endpoints.
                      format: date-time
                      type: string
                    workload:
                      description: The workload that it belongs to.
                      properties:
                        kind:
                          description: Its kind, such as Deployment.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: The workload's namespace.
                          type: string
                        revision:
                          description: For a Rollout, the hash of one revision.
                          type: string
                      type: object
                    wouldBe:
                      description: 'In a drill, what a real notice would have done to
                        it: overridden, lost or killed.'
                      type: string
                  type: object
                maxItems: 250
                type: array
              summary:
                description: The harm in words.
                type: string
              totals:
                description: Totals count the workloads and pods that the lists had
                  no room for too.
                properties:
                  atRisk:
                    description: The workloads that may have lost requests, though they
                      were not down.
                    type: integer
                  degraded:
                    description: The workloads that were short of pods.
                    type: integer
                  down:
                    description: The workloads that had nobody serving.
                    type: integer
                  killed:
                    description: The pods that outlasted their grace.
                    type: integer
                  lost:
                    description: The pods that went with the machine.
                    type: integer
                  pods:
                    description: All pods of the drain.
                    type: integer
                  spared:
                    description: The pods that a drill spared, and a real notice would
                      not have.
                    type: integer
                  workloads:
                    description: All workloads of the drain.
                    type: integer
                type: object
              unmeasured:
                description: Why there may be harm that the workloads do not show.
                type: string
              updated:
                description: 'When this was last written: at least once a minute, until
                  the result.'
                format: date-time
                type: string
              workloads:
                description: The workloads that had a pod on the node, the worst first.
                items:
                  description: Workload is one workload's part in a drain.
                  properties:
                    atRisk:
                      description: Requests may have failed, because of how its pods
                        were stopped.
                      type: boolean
                    cause:
                      description: What is wrong.
                      type: string
                    degradedSeconds:
                      description: For how long it was degraded, and not down.
                      type: number
                    downSeconds:
                      description: For how long it was down.
                      type: number
                    fix:
                      description: The change that mends it.
                      type: string
                    kind:
                      description: Its kind, such as Deployment.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                    need:
                      description: How many pods have to serve. It is 0 without a Service
                        or a budget.
                      type: integer
                    ongoing:
                      description: Its end is not in sight, so that the seconds are
                        the least.
                      type: boolean
                    outages:
                      description: When it was down or degraded. A stored record has
                        the first eight.
                      items:
                        description: Outage is a stretch of time in which a workload
                          is down or degraded.
                        properties:
                          from:
                            description: When it began.
                            format: date-time
                            type: string
                          to:
                            description: When it ended, if it has.
                            format: date-time
                            type: string
                          verdict:
                            description: Either down or degraded.
                            type: string
                        type: object
                      type: array
                    revision:
                      description: For a Rollout, the hash of one revision.
                      type: string
                    verdict:
                      description: One of ok, degraded (short of its need) and down
                        (nobody serving).
                      type: string
                  type: object
                maxItems: 250
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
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
