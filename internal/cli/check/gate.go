package check

import (
	"context"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// gate sends a dry run through the API server, as another drainer's eviction would go.
// A gate that is down lets that through in silence, just as no gate does.
func (d *Doctor) gate(ctx context.Context, cluster Examined) {
	reply := cluster.ProbeGate(ctx, d.Features.LeaseNamespace)
	if strings.HasSuffix(reply.Message, model.GateWorks) {
		d.add(Pass, "gate", "holds other drainers' evictions", "")
		d.answersGate(ctx, cluster)
		return
	}
	installed, _ := cluster.GateIsInstalled(ctx) // The chart gives the right to look only with the gate.
	switch {
	case !installed:
	case reply.Outcome == model.Gone:
		d.add(Fail, "gate", "it is configured, but the API server gets no answer from it, so no eviction is held",
			"check its pods and their log, its certificate, and that the control plane may reach their port")
	case reply.Webhook != "":
		d.add(Fail, "gate", reply.Message, "mend what that names; the chart has the gate's rights")
	default:
		d.add(Warn, "gate", "cannot be checked: "+reply.Message, grantFix)
	}
}

func (d *Doctor) answersGate(ctx context.Context, cluster Cluster) {
	steps := []Step{{Name: "answer the gate", Permissions: []model.Permission{{Verb: "patch", Resource: "pods"}}}}
	err := Review(ctx, cluster, steps)
	if err == nil && len(steps[0].Missing) > 0 {
		d.add(Warn, "gate", steps[0].Lack()+"; this node's pods are held for 10s, and not replaced first", grantFix)
	}
}
