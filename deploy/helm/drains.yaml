---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: drains.lastcall-agent.github.io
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
        description: Drain is the record of one drain of a node. lastcall history
          shows it.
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
                    description: What is to happen to the machine, such as spot or
                      reboot.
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
                description: When the result came. Workloads may recover, and pods
                  stop, after that.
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
                      description: The finalizers that keep its object, though it
                        has stopped.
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
                      description: It was deleted, as its eviction was refused or
                        got no answer.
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
                      description: 'In a drill, what a real notice would have done
                        to it: overridden, lost or killed.'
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
                    description: The workloads that may have lost requests, though
                      they were not down.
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
                description: 'When this was last written: at least once a minute,
                  until the result.'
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
                      description: How many pods have to serve. It is 0 without a
                        Service or a budget.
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
