package e2e

import (
	"testing"

	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestShippedPolicyConfinesTheToken(t *testing.T) {
	s, node := scene(t)
	other := s.AddNode("b")
	s.Deploy(rig.App{Name: "own", Kind: rig.Loose}, rig.App{Name: "foreign", Kind: rig.Loose, Node: other})
	s.RequireConfined(node.Credential(), node.Name, other.Name, "kube-system")
}
