package agent

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"

	"github.com/lastcall-agent/lastcall/internal/state"
)

// A beacon shows the other agents of a machine that this one runs. It is an
// abstract socket, which the kernel removes however the process ends, and which
// all see that share the host's network. Nothing is ever read from it.

func beaconAddress(id state.AgentID) string { return "@lastcall/" + string(id) }

// NewID returns an ID for this process.
func NewID() state.AgentID { return state.AgentID(rand.Text()) }

// LightBeacon makes BeaconIsLit true for an ID, until the beacon is closed.
func LightBeacon(id state.AgentID) (io.Closer, error) {
	beacon, err := net.ListenPacket("unixgram", beaconAddress(id))
	if err != nil {
		return nil, fmt.Errorf("open the socket by which a second agent would know of this one: %w", err)
	}
	return beacon, nil
}

// BeaconIsLit is a Config's Runs.
func BeaconIsLit(id state.AgentID) bool {
	conn, err := net.Dial("unixgram", beaconAddress(id))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// storedState is the Node's state, which is parsed again only when it has changed.
type storedState struct {
	raw string
	state.State
}

// otherAgent returns the Node's state if another agent holds it.
func (a *agent) otherAgent() state.State {
	if raw := a.view.Node.Annotations[state.Annotation]; raw != a.stored.raw {
		parsed, _ := state.Read(a.view.Node) // An unreadable state has no holder.
		a.stored = storedState{raw, parsed}
	}
	if id := a.stored.Holder.ID; id == "" || id == a.cfg.Lifecycle.Agent {
		return state.State{}
	}
	return a.stored.State
}
