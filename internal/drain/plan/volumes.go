package plan

import (
	"slices"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// awaitVolumes fills in Mounted and reports whether the removed pods' volumes
// are all unmounted.
//
// It looks up the volumes of the pods that stay and waits for all others. The
// removed pods are no use for that: a restarted agent has never seen them, and
// a kubelet's credential may not read their claims once they are gone.
func (p *pass) awaitVolumes() bool {
	if !p.Rules.AwaitVolumes || len(p.VolumesInUse) == 0 || !p.removesVolumes() {
		return true
	}
	var staying []string
	known := true
	for _, s := range p.plan.Pods {
		if !s.Status.Stays() || s.Gone {
			continue
		}
		staying = append(staying, s.Disks...)
		for _, name := range s.Claims {
			switch facts := p.ask(claimQuery(s.Entry, name)); {
			case facts.Outcome == "":
				known = false
			case facts.Outcome.Refusal():
				return true // Without the right to tell them apart, this step is lost.
			case facts.Claim.Disk != "":
				staying = append(staying, facts.Claim.Disk)
			}
		}
	}
	// An entry is the plugin's name followed by the disk's identifier.
	p.plan.Mounted = slices.DeleteFunc(slices.Clone(p.VolumesInUse), func(entry string) bool {
		return slices.ContainsFunc(staying, func(disk string) bool { return strings.HasSuffix(entry, disk) })
	})
	return known && len(p.plan.Mounted) == 0
}

func (p *pass) removesVolumes() bool {
	return p.Progress.Resumed || slices.ContainsFunc(p.plan.Pods, func(s PodStatus) bool {
		return !s.Status.Stays() && len(s.Claims)+len(s.Disks) > 0
	})
}

func claimQuery(e *Entry, name string) model.Query {
	return model.Query{Resource: model.Claims, Namespace: e.Namespace, Name: name}
}

// claims reads a pod's claims. One that cannot be read is taken for a disk
// that only one node can mount.
func (p *pass) claims(e *Entry) (claims []model.Claim, waiting bool) {
	for _, name := range e.Claims {
		facts, state := p.read(claimQuery(e, name))
		facts.Claim.Name = name
		claims, waiting = append(claims, facts.Claim), waiting || state == awaited
	}
	return claims, waiting
}

// timed returns a pod as its cutoff and grace are worked out: without its
// claims, if all are known and none is a disk that has to be detached.
func (p *pass) timed(e *Entry) model.Pod {
	pod := e.Pod
	if !slices.ContainsFunc(e.Claims, func(name string) bool {
		facts := p.Progress.facts[claimQuery(e, name)]
		return facts.Outcome != model.Accepted || (facts.Claim.Disk != "" && !facts.Claim.Shared)
	}) {
		pod.Claims = nil
	}
	return pod
}
