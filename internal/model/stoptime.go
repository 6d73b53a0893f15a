package model

import (
	"errors"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/text"
)

// StopTime says how much of a window is kept for a pod to stop in. The zero
// value leaves that open. It is a flag value.
type StopTime struct {
	Rule StopRule
	// Duration is for StopFixed.
	Duration time.Duration
}

// StopRule is a way to find a pod's stop time.
type StopRule string

// The rules.
const (
	// StopAuto is a share of the window.
	StopAuto StopRule = "auto"
	// StopGrace is the pod's whole grace.
	StopGrace StopRule = "grace"
	StopFixed StopRule = "fixed"
)

const stopTimeValues = `"auto", "grace" or a duration such as "20s"`

// Set reads auto, grace or a duration.
func (s *StopTime) Set(value string) error {
	if rule := StopRule(strings.ToLower(strings.TrimSpace(value))); rule == StopAuto || rule == StopGrace {
		*s = StopTime{Rule: rule}
		return nil
	}
	d, err := text.ParseDuration(value)
	if err != nil {
		return errors.New("use " + stopTimeValues)
	}
	*s = StopTime{StopFixed, d}
	return nil
}

func (s StopTime) String() string {
	if s.Rule == StopFixed {
		return text.Duration(s.Duration)
	}
	return string(s.Rule)
}

// Type names the value in help text.
func (StopTime) Type() string { return "duration" }
