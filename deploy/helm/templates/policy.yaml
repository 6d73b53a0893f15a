{{- if .Values.admissionPolicy.enabled -}}
# Confines the agent's token to its own node, and to the fields that it uses.
# Evictions are not confined: admission does not see which node they are for.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "lastcall.clusterName" . }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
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
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "lastcall.serviceAccount" . }}'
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
    {{- range $name, $path := dict "labelSets" "metadata.?labels.orValue({})" "annotationSets" "metadata.?annotations.orValue({})" "owners" "metadata.?ownerReferences.orValue([])" "taints" "spec.?taints.orValue([])" "conditions" "status.?conditions.orValue([])" }}
    - name: {{ $name }}
      expression: "[variables.old.{{ $path }}, variables.new.{{ $path }}]"
    {{- end }}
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
    {{- range $allowed, $sets := dict "labels" "labelSets" "annotations" "annotationSets" }}
    - message: lastcall may change only its own {{ $allowed }}
      reason: Forbidden
      expression: >-
        !variables.updates || variables.{{ $sets }}.all(set, set.all(key, key in variables.{{ $allowed }} ||
        variables.{{ $sets }}[0][?key] == variables.{{ $sets }}[1][?key]))
    {{- end }}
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
        variables.taints.all(list, list.all(t, t.key in {{ include "lastcall.taintKeys" . }} && t.effect != 'NoExecute' ||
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
  name: {{ include "lastcall.clusterName" . }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
spec:
  policyName: {{ include "lastcall.clusterName" . }}
  validationActions: [Deny]
{{- end }}
