package status

import (
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// Agent says whether a node's agent is alive.
type Agent string

// The states of an agent.
const (
	Running Agent = "running"
	// NotReady is an agent that cannot hear or act, or whose node is not Ready.
	NotReady Agent = "not-ready"
	// None means that neither a pod nor a service's mark on the Node shows one.
	None Agent = "none"
)

func agentOf(node model.Node, pods []model.Pod) Agent {
	boot, marked := node.Annotations[state.AgentAnnotation]
	found := marked && (boot == node.BootID || node.BootID == "")
	ready := found
	for _, pod := range pods {
		if pod.Owner.Kind == model.DaemonSet && pod.Labels[model.NameLabel] == "lastcall" && !pod.Finished {
			found = true
			ready = ready || pod.Ready
		}
	}
	switch {
	case ready && node.Ready():
		return Running
	case found:
		return NotReady
	default:
		return None
	}
}

// idle is the phase to show for a node that has nothing stored.
func (a Agent) idle() string {
	return map[Agent]string{Running: string(state.Idle), NotReady: "agent-down", None: "no-agent"}[a]
}

func (a Agent) describe() string {
	return map[Agent]string{
		Running:  "running",
		NotReady: "not ready, so a notice may be missed; its log and lastcall doctor say why",
		None:     "none, as a pod or as a service, so a notice would be missed",
	}[a]
}
