package model

import (
	"path"
	"slices"
	"strings"
)

// HostnameLabel is the label that differs for every node.
const HostnameLabel = "kubernetes.io/hostname"

// Placement is where a pod or a volume may be: on any node that satisfies one
// of the terms. Without terms, that is anywhere.
type Placement []Term

// Term lists the labels for which a node selector allows only one value.
type Term map[string]string

// Only reports whether the placement allows no node but the one that it is on.
// Storage drivers have labels of their own, which hold the node's name.
func (p Placement) Only(node string) bool {
	elsewhere := func(t Term) bool {
		for key, value := range t {
			if (value == node && namesNodes(key)) || (key == HostnameLabel && len(p) == 1) {
				return false
			}
		}
		return true
	}
	return len(p) > 0 && !slices.ContainsFunc(p, elsewhere)
}

// Allows reports whether a node's labels satisfy the placement.
func (p Placement) Allows(node Node) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(t Term) bool {
		for key, value := range t {
			if node.Labels[key] != value && (key != "metadata.name" || value != node.Name) {
				return false
			}
		}
		return true
	})
}

func namesNodes(key string) bool {
	name := path.Base(key)
	return key == "metadata.name" || strings.Contains(name, "node") || strings.Contains(name, "host")
}
