package roll

import (
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Progress is a roll at one moment.
type Progress struct {
	Nodes []Member `json:"nodes"`
}

func (p Progress) count(standings ...Standing) (n int) {
	for _, m := range p.Nodes {
		if slices.Contains(standings, m.Standing) {
			n++
		}
	}
	return n
}

// Over reports whether there is nothing left to wait for.
func (p Progress) Over() bool { return p.count(Current, Stalled, Waiting) == 0 }

// Err says what a roll that is over has left undone.
func (p Progress) Err() error {
	switch left := text.Count(len(p.Nodes)-p.count(Done), "node"); {
	case p.count(Refused) > 0:
		return fmt.Errorf("%s did not reboot; a refused request stands until its cause is mended, or until lastcall reboot --cancel", left)
	case p.count(Done) < len(p.Nodes):
		return fmt.Errorf("%s did not reboot", left)
	default:
		return nil
	}
}

// Print has a line for the nodes that share a standing and a reason.
func (p Progress) Print(s screen.Screen) {
	const indent = 12
	s.Line(fmt.Sprintf("%d of %s rebooted", p.count(Done), text.Count(len(p.Nodes), "node")))
	for _, standing := range []Standing{Done, Current, Stalled, Waiting, Refused, Failed, Cancelled} {
		var reasons []string
		names := map[string]*record.Names{}
		for _, m := range p.Nodes {
			if m.Standing != standing {
				continue
			}
			if names[m.Why] == nil {
				reasons = append(reasons, m.Why)
				names[m.Why] = &record.Names{}
			}
			names[m.Why].Add(m.Name)
		}
		for _, why := range reasons {
			line := names[why].String()
			if why != "" {
				line += ": " + why
			}
			s.Wrap(fmt.Sprintf("  %-*s", indent-2, standing), indent, line)
		}
	}
}
