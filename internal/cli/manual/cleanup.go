package manual

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// cleanUpTimeout bounds each wait for the API server after a failure or Ctrl-C.
const cleanUpTimeout = 10 * time.Second

// visit is what a drain has done to one node, and has not undone.
type visit struct {
	// before is the node as it was.
	before model.Node
	// cordoned means that our cordon is on it, or may be.
	cordoned bool
	// altered are its pods that may be out of their ReplicaSets or endpoints.
	altered []model.Ref
	// patching means that a call to alter one was left unanswered.
	patching bool
	err      error
}

// cordon sees a write through that has begun. Cut short, it could land unknown to us.
func (d Drain) cordon(v *visit) {
	v.err = d.Cordon(d.Abort, v.before)
	stored, _ := state.Read(v.before) // An unreadable state claims no cordon.
	v.cordoned = d.DryRun == NoDryRun && (!v.before.Cordoned || stored.Changed.Cordon) && !model.ReplyOf(v.err).Outcome.Refusal()
}

// cleanUp follows a failure.
func (d Drain) cleanUp(v *visit) error {
	ctx, cancel := context.WithTimeout(d.Abort, cleanUpTimeout)
	defer cancel()
	var podsErr error
	if len(v.altered) > 0 {
		podsErr = d.putPodsBack(ctx, v.before.Name, false)
		if podsErr == nil && v.patching {
			podsErr = errors.New("the API server has yet to answer a patch of a pod")
		} else if podsErr == nil {
			v.altered = nil
		}
	}
	if !d.UncordonOnFailure || !v.cordoned {
		return podsErr
	}
	node, err := d.Cluster.Node(ctx, v.before.Name)
	if err == nil {
		err = d.lift(ctx, node, false)
	}
	v.cordoned = err != nil
	return errors.Join(podsErr, err)
}

// leftovers lists what the failed drains have not undone, if anything.
func leftovers(visits []*visit) error {
	var lines strings.Builder
	var nodes []string
	for _, v := range visits {
		if v.err == nil || (!v.cordoned && len(v.altered) == 0) {
			continue
		}
		nodes = append(nodes, v.before.Name)
		if v.cordoned {
			fmt.Fprintf(&lines, "\n  node/%s may still be cordoned", v.before.Name)
		}
		for _, pod := range v.altered {
			fmt.Fprintf(&lines, "\n  pod %s may still be out of its ReplicaSet or its endpoints", pod)
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	return fmt.Errorf("not cleaned up:%s\nTo undo that, run: lastcall uncordon %s", lines.String(), strings.Join(nodes, " "))
}
