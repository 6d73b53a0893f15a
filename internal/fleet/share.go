package fleet

import (
	"errors"
	"strconv"
	"strings"
)

// Share is a number of nodes, or a percentage of the cluster. It is a flag value.
type Share struct {
	Amount  int
	Percent bool
}

// Of returns how many nodes that is in a cluster: rounded down, and at least one.
func (s *Share) Of(nodes int) int {
	if s.Percent {
		return max(1, nodes*s.Amount/100)
	}
	return max(1, s.Amount)
}

// Set reads "3" or "33%".
func (s *Share) Set(text string) error {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	amount, err := strconv.Atoi(digits)
	if err != nil || amount < 1 || (percent && amount > 100) {
		return errors.New("use a number of nodes such as 3, or a share from 1% to 100%; to stop all soft drains, run lastcall pause")
	}
	*s = Share{amount, percent}
	return nil
}

func (s *Share) String() string {
	if s.Percent {
		return strconv.Itoa(s.Amount) + "%"
	}
	return strconv.Itoa(s.Amount)
}

// Type names the value in help text.
func (*Share) Type() string { return "N|N%" }
