package rig

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// requireReleasesConfined checks that the writes which release a pod and give it
// back are admitted, and that none a little wider is.
func (s *Scene) requireReleasesConfined(patch func(pod, patch string) error, node string, denied func(error) bool) {
	t, ctx := s.T, context.Background()
	spec := corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app", ImagePullPolicy: corev1.PullNever}}}
	// The set is there to be named. It wants no pod, and selects none.
	none := map[string]string{"selects": "none"}
	set := Must(s.AppsV1().ReplicaSets(s.Name).Create(ctx, &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "shop-1"}, Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: none}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: none}, Spec: spec},
	}}, metav1.CreateOptions{}))(t)

	owners := func(list string) string { return `"ownerReferences":[` + list + `]` }
	rollout := func(name string) string {
		return owners(fmt.Sprintf(`{"apiVersion":"argoproj.io/v1alpha1","kind":"Rollout","name":%q,"uid":"2","controller":true}`, name))
	}
	hash := func(value string) string { return fmt.Sprintf(`"labels":{%q:%s}`, RevisionLabel, value) }
	annotations := func(mark, karpenter string) string {
		return fmt.Sprintf(`"annotations":{"lastcall/released":%s,"karpenter.sh/do-not-disrupt":%s}`, mark, karpenter)
	}
	itsSet := owners(fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"shop-1","uid":%q}`, set.UID))
	marked := annotations(`"x"`, `"true"`)
	for name, metadata := range map[string]string{"kept": hash(`"1"`), "released": marked} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
		require.NoError(t, json.Unmarshal([]byte("{"+metadata+","+itsSet+"}"), &pod.ObjectMeta))
		Must(s.CoreV1().Pods(s.Name).Create(ctx, pod, metav1.CreateOptions{}))(t)
	}
	write := func(pod, metadata string) error { return patch(pod, `{"metadata":{`+metadata+`}}`) }

	assert.NoError(t, write("kept", marked+","+rollout("shop")), "a loan")
	assert.NoError(t, write("released", annotations("null", `"30m"`)+","+hash(`"1"`)), "giving back")
	for name, err := range map[string]error{
		"a loan with no mark":                   write("kept", rollout("shop")),
		"a loan to another Rollout":             write("kept", marked+","+rollout("bank")),
		"an owner of another kind":              write("released", owners(`{"apiVersion":"v1","kind":"Node","name":"x","uid":"3"}`)),
		"a second ReplicaSet":                   write("released", owners(`{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"x","uid":"3"}`)),
		"its ReplicaSet taken away":             write("released", owners(fmt.Sprintf(`{"$patch":"delete","uid":%q}`, set.UID))),
		"the hash off a pod that is not marked": write("kept", hash("null")),
		"another revision's hash":               write("released", hash(`"2"`)),
		"do-not-disrupt with no mark":           write("kept", annotations("null", `"true"`)),
		"do-not-disrupt off a released pod":     write("released", annotations(`"x"`, "null")),
		"a pod made unsafe to evict":            write("released", `"annotations":{"cluster-autoscaler.kubernetes.io/safe-to-evict":"false"}`),
	} {
		assert.True(t, denied(err), "%s: %v", name, err)
	}
	require.NoError(t, s.CoreV1().Pods(s.Name).Delete(ctx, "kept", *metav1.NewDeleteOptions(0)))
	require.NoError(t, s.CoreV1().Pods(s.Name).Delete(ctx, "released", *metav1.NewDeleteOptions(0)))
}
