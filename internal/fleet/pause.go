package fleet

import (
	"context"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	// PauseLease stops all soft drains while it has a holder.
	PauseLease = "lastcall-pause"
	// ClusterNamespace holds the pause that every agent obeys. One in another
	// namespace is for the agents that keep their Leases there.
	ClusterNamespace = "kube-system"
)

// Paused describes a pause.
func Paused(lease model.Lease) string {
	line := "soft drains are paused by " + lease.Holder
	if lease.Note != "" {
		line += " (" + lease.Note + ")"
	}
	return text.Clip(text.Plain(line), 200)
}

// pause returns a description of the pause, if there is one.
func (t *Turns) pause(ctx context.Context, answer *Turn) (string, error) {
	for _, namespace := range slices.Compact([]string{ClusterNamespace, t.Namespace}) {
		switch lease, err := t.Cluster.Lease(ctx, model.Ref{Namespace: namespace, Name: PauseLease}); {
		case model.Is(err, model.Forbidden):
			answer.Warnings = append(answer.Warnings, "lastcall pause does not reach this node: no right to get the Lease "+namespace+"/"+PauseLease)
		case err != nil:
			return "", err
		case lease.Holder != "":
			return Paused(lease), nil
		}
	}
	return "", nil
}
