package kube

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const asTable = "application/json;as=Table;v=v1;g=meta.k8s.io"

// nodeTable is a page of what kubectl get nodes prints.
type nodeTable struct {
	Metadata struct{ Continue string }
	Rows     []nodeRow
}

type nodeRow struct {
	// Cells begin with the name, the status and the roles.
	Cells  [3]string
	Object struct {
		Metadata struct{ Labels, Annotations map[string]string }
	}
}

func (r nodeRow) outline() model.Node {
	status := strings.Split(r.Cells[1], ",")
	roles := strings.Split(r.Cells[2], ",")
	metadata := r.Object.Metadata
	node := model.Node{Name: r.Cells[0], Cordoned: slices.Contains(status, "SchedulingDisabled"), Labels: map[string]string{}, Annotations: map[string]string{}}
	if slices.Contains(status, "Ready") {
		node.Conditions = []model.Condition{"Ready"}
	}
	if slices.Contains(roles, "control-plane") || slices.Contains(roles, "master") {
		node.Labels[model.ControlPlaneLabel] = ""
	}
	if zone := metadata.Labels[model.ZoneLabel]; zone != "" {
		node.Labels[model.ZoneLabel] = zone
	}
	for key, value := range metadata.Annotations {
		if strings.HasPrefix(key, "lastcall/") {
			node.Annotations[key] = value
		}
	}
	return node
}

// NodeOutlines lists every node in outline: its name, role, readiness and cordon. A
// cordoned node has its zone and our annotations too, and with inDetail every node has.
func (c *Client) NodeOutlines(ctx context.Context, inDetail bool) ([]model.Node, error) {
	nodes := map[string]model.Node{}
	detailed := ""
	if !inDetail {
		if err := c.outlines(ctx, "", metav1.IncludeNone, nodes); err != nil {
			return nil, err
		}
		detailed = "spec.unschedulable=true"
	}
	err := c.outlines(ctx, detailed, metav1.IncludeMetadata, nodes)
	return slices.Collect(maps.Values(nodes)), err
}

func (c *Client) outlines(ctx context.Context, fields string, include metav1.IncludeObjectPolicy, nodes map[string]model.Node) error {
	for page := ""; ; {
		table, err := getAs[nodeTable](ctx, c, asTable, c.core.Get().Resource("nodes").
			Param("fieldSelector", fields).Param("includeObject", string(include)).Param("limit", pageSize).Param("continue", page))
		for _, row := range table.Rows {
			nodes[row.Cells[0]] = row.outline()
		}
		page = table.Metadata.Continue
		if err != nil || page == "" {
			return err
		}
	}
}
