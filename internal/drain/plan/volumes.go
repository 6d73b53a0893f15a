package plan

import (
	"slices"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/workload"
)

// checkVolumes returns the removed pods' volumes that are still mounted, and
// whether the drain need wait for none.
//
// It looks up the volumes of the pods that stay and waits for all others. The
// removed pods are no use for that: a restarted agent has never seen them, and
// a kubelet's credential may not read their claims once they are gone.
func checkVolumes(snap *snapshot) (mounted []string, unmounted bool) {
	in := snap.in
	if !in.Rules.AwaitVolumes || len(in.VolumesInUse) == 0 {
		return nil, true
	}
	takesAVolume := func(s PodStatus) bool { return s.Decision != LeaveAlone && len(s.Claims)+len(s.Disks) > 0 }
	if !in.Progress.Resumed && !slices.ContainsFunc(snap.pods, takesAVolume) {
		return nil, true
	}

	var staying []string
	allRead := true
	for i := range snap.pods {
		s := &snap.pods[i]
		if s.Decision != LeaveAlone || s.Phase == Gone {
			continue
		}
		staying = append(staying, s.Disks...)
		for _, name := range s.Claims {
			facts := snap.subscribe(workload.ClaimQuery(s.Namespace, name))
			switch {
			case facts.Outcome == "":
				allRead = false
			case facts.Outcome.Refusal():
				return nil, true // Without the right to tell them apart, this step is lost.
			case facts.Claim.Disk != "":
				staying = append(staying, facts.Claim.Disk)
			}
		}
	}
	// An entry is the plugin's name followed by the disk's identifier.
	mounted = slices.DeleteFunc(slices.Clone(in.VolumesInUse), func(entry string) bool {
		return slices.ContainsFunc(staying, func(disk string) bool { return strings.HasSuffix(entry, disk) })
	})
	return mounted, allRead && len(mounted) == 0
}
