package model

import "k8s.io/apimachinery/pkg/labels"

// printed is a selector that knows its text.
type printed struct {
	labels.Selector
	text string
}

func (p *printed) String() string { return p.text }

// Printed returns a selector that is quick to print. Its text is the key to its
// pods, which every plan looks up.
func Printed(s labels.Selector) labels.Selector { return &printed{s, s.String()} }
