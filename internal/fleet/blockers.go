package fleet

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Blockers select the pods that keep their node from rebooting. It is a flag value.
type Blockers []labels.Selector

// Match reports whether a pod is one of them. One that has finished is not.
func (bs *Blockers) Match(pod model.Pod) bool {
	return !pod.Finished && slices.ContainsFunc(*bs, func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) })
}

// Set adds selectors that semicolons or line ends separate.
func (bs *Blockers) Set(list string) error {
	for _, text := range splitList(list) {
		selector, err := labels.Parse(text)
		if err != nil {
			return fmt.Errorf(`%w; write a label selector such as "app=backup,tier!=test"`, err)
		}
		*bs = append(*bs, selector)
	}
	return nil
}

func (bs *Blockers) String() string {
	var texts []string
	for _, selector := range *bs {
		texts = append(texts, selector.String())
	}
	return strings.Join(texts, "; ")
}

// Type names the value in help text.
func (*Blockers) Type() string { return "selector" }

// splitList is for a flag whose values may hold commas and spaces.
func splitList(list string) (values []string) {
	for value := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ';' || r == '\n' }) {
		value = strings.TrimSpace(value)
		if value != "" {
			values = append(values, value)
		}
	}
	return values
}
