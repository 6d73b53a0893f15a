package node

import (
	"encoding/json"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

// DrillAnnotation holds a Drill as JSON.
const DrillAnnotation = "lastcall/drill"

const drillVersion = 1

// Drill asks for a drain as for a notice, of a machine that is not going. It is a
// lease, so that a drill whose command has been killed ends by itself, and one that
// no agent has heard in time never begins.
type Drill struct {
	Version int `json:"version"`
	// ID tells one drill from the next.
	ID     string        `json:"id"`
	Window time.Duration `json:"windowNanos"`
	// Until is when it lapses, by the API server's clock.
	Until time.Time `json:"until"`
}

// DrillOf returns a node's drill, and whether it has one that can be read.
func DrillOf(node model.Node) (d Drill, found bool) {
	value, present := node.Annotations[DrillAnnotation]
	if !present {
		return d, false
	}
	err := json.Unmarshal([]byte(value), &d)
	return d, err == nil && d.Version == drillVersion && d.Window > 0
}

// Stands reports whether the drill has yet to lapse.
func (d Drill) Stands(serverTime time.Time) bool { return serverTime.Before(d.Until) }

// Key is that of its notice.
func (d Drill) Key() notice.Key {
	return notice.Key{Source: name, ID: notice.ID(notice.Drill) + ":" + notice.ID(d.ID)}
}

// On returns a node with the drill.
func (d Drill) On(node model.Node) model.Node {
	d.Version = drillVersion
	value, _ := json.Marshal(d) // Its time is the present.
	node = node.Clone()
	node.Annotations[DrillAnnotation] = string(value)
	return node
}
