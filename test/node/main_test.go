//go:build node

// Package node tests the built package under real systemd, and the built image
// under a real kubelet. Run it with make test-node.
package node

import (
	"os"
	"testing"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// version is that of the artifacts in dist. The linker sets it.
var version string

var cluster *rig.Cluster

func TestMain(m *testing.M) {
	code := 1
	rig.Run(func(t rig.T) {
		cluster = rig.StartCluster(t, rig.Options{Empty: true, CriticalNeedsQuota: true})
		code = m.Run()
	})
	os.Exit(code)
}
