package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// Each of these does to pods what a neighbour's source does.

const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

// eachPod visits a scene's pods several times a second, until the test ends.
func eachPod(t *testing.T, s *rig.Scene, visit func(corev1.Pod)) {
	go func() {
		for backoff.Sleep(t.Context(), 250*time.Millisecond) {
			pods, err := s.CoreV1().Pods(s.Name).List(t.Context(), metav1.ListOptions{})
			for i := 0; err == nil && i < len(pods.Items); i++ {
				visit(pods.Items[i])
			}
		}
	}()
}

func taintForDeletion(s *rig.Scene, node *rig.Node, key string) {
	s.Kubectl(s.T, "taint", "node", node.Name, key+":NoSchedule")
}

// karpenterDrains taints a node, with no cordon. It queues each pod that does not
// say do-not-disrupt, never looks at that again, and retries a refused eviction.
func karpenterDrains(t *testing.T, s *rig.Scene, node *rig.Node) {
	taintForDeletion(s, node, "karpenter.sh/disrupted")
	queued := map[string]bool{}
	eachPod(t, s, func(pod corev1.Pod) {
		queued[pod.Name] = queued[pod.Name] || (pod.Spec.NodeName == node.Name && pod.Annotations[doNotDisrupt] != "true")
		if queued[pod.Name] && pod.DeletionTimestamp == nil {
			_ = s.CoreV1().Pods(s.Name).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
		}
	})
}

// argoCDPrunes takes a pod that has no owner for one of the application's own, which Git lacks.
func argoCDPrunes(t *testing.T, s *rig.Scene) {
	eachPod(t, s, func(pod corev1.Pod) {
		if len(pod.OwnerReferences) == 0 {
			_ = s.CoreV1().Pods(s.Name).Delete(t.Context(), pod.Name, metav1.DeleteOptions{})
		}
	})
}

// requireOwners is a policy engine that refuses any write which leaves a pod with no owner.
func requireOwners(t *testing.T, s *rig.Scene) {
	const policy = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: SCENE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: SCENE}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations: [{expression: "size(object.metadata.?ownerReferences.orValue([])) > 0", message: a pod needs an owner}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: SCENE}
spec: {policyName: SCENE, validationActions: [Deny]}
`
	file := filepath.Join(t.TempDir(), "policy.yaml")
	require.NoError(t, os.WriteFile(file, []byte(strings.ReplaceAll(policy, "SCENE", s.Name)), 0o600))
	s.Kubectl(t, "apply", "--validate=false", "-f", file)
	bare := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
	rig.Await(t, "the policy to apply", func() bool {
		_, err := s.CoreV1().Pods(s.Name).Create(t.Context(), bare, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), "a pod needs an owner")
	})
}
