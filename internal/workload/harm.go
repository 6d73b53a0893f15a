package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/text"
)

// Verdict says how a workload fares.
type Verdict string

// The verdicts.
const (
	OK Verdict = "ok"
	// Degraded is below its need.
	Degraded Verdict = "degraded"
	// Down is with nobody serving.
	Down Verdict = "down"
)

// Verdicts lists every verdict, from the best to the worst.
func Verdicts() []Verdict { return []Verdict{OK, Degraded, Down} }

func (v Verdict) rank() int { return slices.Index(Verdicts(), v) }

// Worse returns the worse of two verdicts.
func Worse(a, b Verdict) Verdict {
	if b.rank() > a.rank() {
		return b
	}
	return a
}

// Seconds is a duration as it is written in JSON.
type Seconds float64

// InSeconds rounds to a millisecond.
func InSeconds(d time.Duration) Seconds { return Seconds(float64(d.Milliseconds()) / 1000) }

func (s Seconds) String() string {
	if s > 0 && s < 0.1 {
		s = 0.1 // What has happened does not read as nothing.
	}
	return text.Duration(s.Duration())
}

// Duration is the inverse of InSeconds.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// Harm is what a drain costs one workload.
type Harm struct {
	// One of ok, degraded (short of its need) and down (nobody serving).
	Verdict Verdict `json:"verdict"`
	// For how long it was down.
	Down Seconds `json:"downSeconds"`
	// For how long it was degraded, and not down.
	Degraded Seconds `json:"degradedSeconds"`
	// Its end is not in sight, so that the seconds are the least.
	Ongoing bool `json:"ongoing,omitempty"`
}

// Plus returns the harm of both.
func (h Harm) Plus(other Harm) Harm {
	return Harm{Worse(h.Verdict, other.Verdict), h.Down + other.Down, h.Degraded + other.Degraded, h.Ongoing || other.Ongoing}
}

// WorstFirst orders by verdict, then puts what does not end first, and then what lasts longest.
func WorstFirst(a, b Harm) int {
	ongoing := func(h Harm) int { return map[bool]int{true: 1}[h.Ongoing] }
	return cmp.Or(cmp.Compare(b.Verdict.rank(), a.Verdict.rank()), cmp.Compare(ongoing(b), ongoing(a)),
		cmp.Compare(b.Down, a.Down), cmp.Compare(b.Degraded, a.Degraded))
}

// Length is for how long the verdict holds.
func (h Harm) Length() Seconds {
	return map[Verdict]Seconds{Down: h.Down, Degraded: h.Degraded}[h.Verdict]
}

// Lasts is Length for a table: "12s", or "12s+" for at least that.
func (h Harm) Lasts() string {
	switch {
	case h.Verdict == OK:
		return "-"
	case h.Ongoing:
		return h.Length().String() + "+"
	default:
		return h.Length().String()
	}
}

// Brief is the verdict and any length, as "ok" or "down 6s+".
func (h Harm) Brief() string {
	if h.Verdict == OK {
		return string(OK)
	}
	return string(h.Verdict) + " " + h.Lasts()
}

// Summary counts verdicts, as "2 down, 1 degraded, 17 ok".
func Summary(verdicts []Verdict) string {
	var parts []string
	for _, verdict := range slices.Backward(Verdicts()) {
		n := len(slices.DeleteFunc(slices.Clone(verdicts), func(v Verdict) bool { return v != verdict }))
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", verdict))
		}
	}
	return strings.Join(parts, ", ")
}
