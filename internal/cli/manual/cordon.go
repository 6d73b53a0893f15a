package manual

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// DryRun is a value of --dry-run.
type DryRun string

// The values.
const (
	NoDryRun     DryRun = "none"
	ClientDryRun DryRun = "client"
	ServerDryRun DryRun = "server"
)

// Cluster is the API server. For a ServerDryRun it must keep no write.
type Cluster interface {
	drain.Cluster
	Node(ctx context.Context, name string) (model.Node, error)
	Pods(ctx context.Context, node string) ([]model.Pod, error)
	DaemonSetExists(ctx context.Context, pod model.Pod) (bool, error)
}

// Operator acts on nodes for a person.
type Operator struct {
	Cluster  Cluster
	DryRun   DryRun
	Out, Err io.Writer
}

// say prints a line as kubectl does.
func (o Operator) say(format string, args ...any) {
	suffix := map[DryRun]string{ClientDryRun: " (dry run)", ServerDryRun: " (server dry run)"}[o.DryRun]
	fmt.Fprintln(o.Out, fmt.Sprintf(format, args...)+suffix)
}

func (o Operator) edit(ctx context.Context, node model.Node, edit func(model.Node) model.Node) (model.Node, error) {
	if o.DryRun == ClientDryRun {
		return edit(node), nil
	}
	return o.Cluster.UpdateNode(ctx, node, edit)
}

// Cordon marks a node unschedulable. The cordon outlasts any of the agent's.
func (o Operator) Cordon(ctx context.Context, node model.Node) error {
	if _, err := o.edit(ctx, node, state.CordonByHand); err != nil {
		return fmt.Errorf("cannot cordon node %q: %w", node.Name, err)
	}
	if node.Cordoned {
		o.say("node/%s already cordoned", node.Name)
	} else {
		o.say("node/%s cordoned", node.Name)
	}
	return nil
}

// Uncordon lets a node take pods again, unless the agent is holding it. With
// force it also removes all that the agent has put on the node.
func (o Operator) Uncordon(ctx context.Context, node model.Node, force bool) error {
	if err := o.lift(ctx, node, force); err != nil {
		return err
	}
	return o.putPodsBack(ctx, node.Name, force)
}

// lift is the part of Uncordon that edits the node.
func (o Operator) lift(ctx context.Context, node model.Node, force bool) error {
	edit := state.UncordonByHand
	if force {
		edit = state.Erase
	}
	after, err := o.edit(ctx, node, edit)
	if force && err == nil && o.DryRun != ClientDryRun {
		_, err = o.Cluster.SetConditions(ctx, after, nil)
	}
	switch {
	case err != nil:
		return fmt.Errorf("cannot uncordon node %q: %w", node.Name, err)
	case after.Cordoned:
		return fmt.Errorf("node %q stays cordoned until the agent's notice ends\n"+
			"See 'lastcall status %[1]s'. If its agent is gone, use --force", node.Name)
	case node.Cordoned:
		o.say("node/%s uncordoned", node.Name)
	default:
		o.say("node/%s already uncordoned", node.Name)
	}
	if _, unreadable := state.Read(node); force && unreadable != nil {
		for _, t := range after.Taints {
			if t.Effect != "NoExecute" && !strings.HasPrefix(t.Key, "node.kubernetes.io/") && !strings.HasPrefix(t.Key, "node-role.kubernetes.io/") {
				fmt.Fprintf(o.Err, "Warning: the taint %s stays, as nothing shows it to be lastcall's. If it is, run: kubectl taint node %s %[1]s-\n", t.Key, node.Name)
			}
		}
	}
	return nil
}

// putPodsBack undoes what a manual drain did to running pods, or with all, what
// any drain did.
func (o Operator) putPodsBack(ctx context.Context, node string, all bool) error {
	if o.DryRun != NoDryRun {
		return nil
	}
	pods, err := o.Cluster.Pods(ctx, node)
	if model.Is(err, model.Forbidden) {
		return nil // Whoever may not list pods has released none.
	}
	for _, pod := range pods {
		if all && pod.Annotations.Marked {
			_ = o.Cluster.ForgetEviction(ctx, pod) // A mark that stays holds nothing.
		}
		// If this fails, the kubelet does it within 10 s.
		if plan.LeftOut(pod, model.Node{}) && (pod.Withdrawn == model.ByHand || all) && o.Cluster.Restore(ctx, pod) == nil {
			o.say("pod/%s marked Ready again", pod.Name)
		}
		if all && pod.Annotations.Notice != "" {
			if err := o.Cluster.Notify(ctx, pod, ""); err != nil && !model.Is(err, model.Gone) {
				return fmt.Errorf("cannot take %s off pod %s: %w", model.NoticeAnnotation, pod, err)
			}
		}
		if plan.Stranded(pod, model.Node{}) && (pod.Release.Manual || all) {
			if err := o.Cluster.Readopt(ctx, pod); err != nil && !model.Is(err, model.Gone) {
				return fmt.Errorf("cannot give pod %s back to its ReplicaSet: %w", pod, err)
			}
			o.say("pod/%s given back to its ReplicaSet", pod.Name)
		}
	}
	return err
}
