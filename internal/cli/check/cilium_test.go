package check

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestAnOldCiliumIsNamed(t *testing.T) {
	findings := func(image string, withdraws bool) []Finding {
		d := Doctor{Features: Features{Withdraw: withdraws}}
		d.cilium([]model.Pod{{}, {Cilium: image}})
		return d.Findings
	}
	for image, warned := range map[string]bool{
		"cilium/cilium:v1.17.4":                     true,
		"example.com:5000/cilium:v1.18.0@sha256:0a": true,
		"cilium/cilium:v1.16.8-gke1.2":              true,
		"cilium/cilium:v1.18.5":                     false,
		"cilium/cilium:v1.19.0":                     false,
		"example.com:5000/cilium@sha256:0a":         false,
		"cilium/cilium:latest":                      false,
	} {
		assert.Equal(t, warned, len(findings(image, true)) == 1, image)
		assert.Empty(t, findings(image, false), image)
	}
	assert.Contains(t, findings("cilium:v1.17.4", true)[0].Fix, "--endpoint-delay=0")
}
