package rig

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/record"
)

// RequireConfined checks the admission policy against an agent's token. The
// scene must have a Ready pod own-0 on the token's node and foreign-0 on the
// other. Every write is a dry run.
func (s *Scene) RequireConfined(token api.AuthInfo, own, other, leaseNamespace string) {
	t, ctx, dry := s.T, context.Background(), []string{metav1.DryRunAll}
	s.Create(App{Name: "starting", Kind: Loose, Grace: time.Second, StartsIn: Never, Edit: func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].ImagePullPolicy = corev1.PullNever
	}})
	client := Client(t, s.Kubeconfig(t, s.URL, token))
	pods := client.CoreV1().Pods(s.Name)
	node := func(name, patch string) error {
		_, err := client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dry})
		return err
	}
	status := func(name, patch string) error {
		_, err := client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dry}, "status")
		return err
	}
	pod := func(name, patch string, subresource ...string) error {
		_, err := pods.Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dry}, subresource...)
		return err
	}
	remove := func(name string, grace int64) error {
		return pods.Delete(ctx, name, metav1.DeleteOptions{DryRun: dry, GracePeriodSeconds: &grace})
	}
	denied := func(err error) bool { return err != nil && strings.Contains(err.Error(), "lastcall may") }
	const (
		cordon    = `{"spec":{"unschedulable":true}}`
		mark      = `{"metadata":{"annotations":{"lastcall/released":"x"}}}`
		disrupted = `{"status":{"conditions":[{"type":"DisruptionTarget","status":"True"}]}}`
		unready   = `{"status":{"conditions":[{"type":"Ready","status":"False","reason":"DrainByLastcall"}]}}`
		ready     = `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`
		taint     = `{"spec":{"taints":[{"key":"status-taint.cluster-autoscaler.kubernetes.io/lastcall","effect":"NoSchedule"}]}}`
		drained   = `{"status":{"conditions":[{"type":"Drained","status":"True","reason":"SetByLastcall"}]}}`
		notice    = `{"metadata":{"annotations":{"lastcall/notice":"{}"}}}`
		owner     = `{"metadata":{"ownerReferences":[{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"x","uid":"1"}]}}`
	)
	const drains = "/apis/" + record.Group + "/v1/drains"
	recordOf := func(name, label, node string) []byte {
		return fmt.Appendf(nil, `{"apiVersion":"%s/v1","kind":"Drain","metadata":{"name":%q,"labels":{"lastcall/node":%q}},"spec":{"node":%q,"started":"2030-01-01T00:00:00Z"}}`,
			record.Group, name, label, node)
	}
	write := func(request *rest.Request, body []byte) error {
		return request.SetHeader("Accept", "application/json").Param("dryRun", metav1.DryRunAll).Body(body).Do(ctx).Error()
	}
	create := func(name, label, node string) error {
		return write(client.RESTClient().Post().AbsPath(drains).SetHeader("Content-Type", "application/json"), recordOf(name, label, node))
	}
	amend := func(name, patch string) error {
		return write(client.RESTClient().Patch(types.MergePatchType).AbsPath(drains, name), []byte(patch))
	}
	s.AwaitRecords(t)
	for _, node := range []string{own, other} {
		Must(s.RESTClient().Post().AbsPath(drains).SetHeader("Content-Type", "application/json").Body(recordOf(node+"-0", node, node)).DoRaw(ctx))(t)
	}
	Await(t, "the policy to apply to records", func() bool { return denied(create(other+"-1", other, other)) })
	Await(t, "the policy to apply", func() bool { return denied(node(other, cordon)) })

	Must(s.CoreV1().Nodes().PatchStatus(ctx, own, []byte(`{"status":{"conditions":[{"type":"MaintenancePlanned","status":"False","reason":"Theirs"}]}}`)))(t)
	s.Kubectl(t, "annotate", "pod", "own-0", "foreign-0", "--namespace="+s.Name, "lastcall/notify=true")

	s.requireReleasesConfined(func(name, patch string) error { return pod(name, patch) }, own, denied)

	for name, err := range map[string]error{
		"planned taint": node(own, strings.Replace(taint, "NoSchedule", "PreferNoSchedule", 1)), "node condition": status(own, drained), "notice": pod("own-0", notice),
		"cordon": node(own, cordon), "taint": node(own, taint), "mark": pod("own-0", mark),
		"condition": pod("own-0", disrupted, "status"), "unready": pod("own-0", unready, "status"), "delete": remove("own-0", 5),
		"record": create(own+"-1", own, own), "record's course": amend(own+"-0", `{"status":{"phase":"complete"}}`),
	} {
		assert.NoError(t, err, name)
	}
	assert.Error(t, node(own, owner), "the node's owner") // A cluster that guards owners refuses before the policy does.
	lease := func(name string) error {
		_, err := client.CoordinationV1().Leases(leaseNamespace).Create(ctx,
			&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{DryRun: dry})
		return err
	}
	for name, err := range map[string]error{
		"another node's taint":           node(other, taint),
		"another node's state":           node(other, `{"metadata":{"annotations":{"lastcall/state":"x"}}}`),
		"another node's pod":             pod("foreign-0", mark),
		"that pod's status":              pod("foreign-0", disrupted, "status"),
		"that pod's deletion":            remove("foreign-0", 5),
		"another node's condition":       status(other, drained),
		"a condition without our reason": status(own, strings.Replace(drained, "SetByLastcall", "Other", 1)),
		"somebody else's condition":      status(own, strings.Replace(drained, "Drained", "MaintenancePlanned", 1)),
		"that condition removed":         status(own, `{"status":{"conditions":[{"type":"MaintenancePlanned","$patch":"delete"}]}}`),
		"the node's readiness":           status(own, strings.Replace(drained, "Drained", "Ready", 1)),
		"the node's capacity":            status(own, `{"status":{"capacity":{"cpu":"999"}}}`),
		"a node label through status":    status(own, `{"metadata":{"labels":{"secure":"true"}}}`),
		"a request through status":       status(own, `{"metadata":{"annotations":{"lastcall/reboot":"now"}}}`),
		"another node's pod notified":    pod("foreign-0", notice),
		"a notice nobody asked for":      pod("starting-0", notice),
		"a node label added":             node(own, `{"metadata":{"labels":{"secure":"true"}}}`),
		"a node label removed":           node(own, `{"metadata":{"labels":{"scene":null}}}`),
		"a node annotation":              node(own, `{"metadata":{"annotations":{"lastcall/drain":"now"}}}`),
		"a request to reboot":            node(own, `{"metadata":{"annotations":{"lastcall/reboot":"now"}}}`),
		"a request for a drill":          node(own, `{"metadata":{"annotations":{"lastcall/drill":"{}"}}}`),
		"a foreign taint":                node(own, `{"spec":{"taints":[{"key":"x","effect":"NoSchedule"}]}}`),
		"a foreign taint, signed":        node(own, `{"spec":{"taints":[{"key":"x","effect":"NoSchedule","timeAdded":"2000-01-01T00:00:00Z"}]}}`),
		"a NoExecute taint":              node(own, strings.Replace(taint, "NoSchedule", "NoExecute", 1)),
		"the providerID":                 node(own, `{"spec":{"providerID":"x"}}`),
		"a pod's owner":                  pod("own-0", owner),
		"a pod's label":                  pod("own-0", `{"metadata":{"labels":{"app":"payments"}}}`),
		"a pod's finalizer":              pod("own-0", `{"metadata":{"finalizers":["example.com/x"]}}`),
		"a pod's image":                  pod("own-0", `{"spec":{"containers":[{"name":"app","image":"evil"}]}}`),
		"a pod's phase":                  pod("own-0", `{"status":{"phase":"Failed"}}`, "status"),
		"a pod's other status":           pod("own-0", `{"status":{"conditions":[{"type":"Gate","status":"True"}]}}`, "status"),
		"that pod's readiness":           pod("foreign-0", unready, "status"),
		"unready without our reason":     pod("own-0", strings.Replace(unready, "DrainByLastcall", "Other", 1), "status"),
		"a starting pod made Ready":      pod("starting-0", ready, "status"),
		"a starting pod marked as ours":  pod("starting-0", unready, "status"),
		"a label through status":         pod("own-0", `{"metadata":{"labels":{"app":"payments"}}}`, "status"),
		"a delete without grace":         remove("own-0", 0),
		"another node's record":          amend(other+"-0", `{"status":{"phase":"complete"}}`),
		"that record made ours":          amend(other+"-0", `{"spec":{"node":"`+own+`"}}`),
		"our record made another's":      amend(own+"-0", `{"spec":{"node":"`+other+`"}}`),
		"a record under its label":       create(own+"-1", other, own),
		"a record under its name":        create(other+"-1", own, own),
		"a record's label":               amend(own+"-0", `{"metadata":{"labels":{"lastcall/node":"`+other+`"}}}`),
		"somebody else's Lease":          lease("kube-scheduler"),
		"a pause":                        lease("lastcall-pause"),
	} {
		assert.True(t, denied(err), "%s: %v", name, err)
	}
}
