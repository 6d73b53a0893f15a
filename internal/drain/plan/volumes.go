package plan

import (
	"slices"
	"strings"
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
	mounted, known := slices.Clone(p.VolumesInUse), true
	for _, s := range p.plan.Pods {
		switch {
		case !s.Status.Stays() || s.Gone || len(s.Claims) == 0:
		case s.volumes == nil:
			p.lookUp(s.Entry, Action{Verb: LookUp})
			known = false
		case s.volumes.Outcome.Refusal():
			return true // Without the right to tell them apart, this step is lost.
		default:
			mounted = slices.DeleteFunc(mounted, func(name string) bool { return usedBy(name, s.volumes.Volumes) })
		}
	}
	p.plan.Mounted = mounted
	return known && len(mounted) == 0
}

func (p *pass) removesVolumes() bool {
	return p.Ledger.Resumed || slices.ContainsFunc(p.plan.Pods, func(s Standing) bool {
		return !s.Status.Stays() && len(s.Claims) > 0
	})
}

// usedBy reports whether an entry of volumesInUse is one of the given disks.
// An entry is the plugin's name followed by the disk's identifier.
func usedBy(entry string, disks []string) bool {
	return slices.ContainsFunc(disks, func(disk string) bool { return strings.HasSuffix(entry, disk) })
}
