package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// completionTimeout keeps a dead cluster from freezing the shell.
const completionTimeout = 3 * time.Second

// target is the cluster and the nodes that a command is about.
type target struct {
	cmd      *cobra.Command
	kube     kube.Options
	selector string
	// all means every node, when neither names nor a selector are given.
	all bool
}

func newTarget(cmd *cobra.Command) *target {
	t := &target{cmd: cmd}
	addKubeFlags(cmd.Flags(), &t.kube)
	cmd.Flags().StringVarP(&t.selector, "selector", "l", "", "choose nodes by label instead of by name")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_, nodes, _ := (&target{cmd: cmd, kube: t.kube, all: true}).resolve(ctx, nil) // No cluster, no suggestions.
		for _, node := range nodes {
			names = append(names, node.Name)
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return t
}

func (t *target) resolve(ctx context.Context, names []string) (*kube.Client, []model.Node, error) {
	switch {
	case len(names) > 0 && t.selector != "":
		return nil, nil, errors.New("give a node's name or --selector, not both")
	case len(names) == 0 && t.selector == "" && !t.all:
		return nil, nil, errors.New("name a node, or choose some with --selector")
	}
	t.kube.UserAgent = userAgent(t.cmd)
	client, err := kube.Connect(t.kube)
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 {
		nodes, err := client.Nodes(ctx, t.selector)
		return client, nodes, err
	}
	nodes := make([]model.Node, len(names))
	for i, name := range names {
		name = strings.TrimPrefix(strings.TrimPrefix(name, "node/"), "nodes/")
		if nodes[i], err = client.Node(ctx, name); model.Is(err, model.Gone) {
			return nil, nil, fmt.Errorf("node %q not found: lastcall status lists the nodes", name)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return client, nodes, nil
}

// format is a value of --output.
type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
)

func newFormat(cmd *cobra.Command) *format {
	f := new(textFormat)
	cmd.Flags().VarP(settings.OneOf(f, textFormat, jsonFormat), "output", "o", "text or json")
	return f
}

// show prints a list under a key as JSON, or has it drawn for people.
func show[T any](cmd *cobra.Command, f format, key string, list []T, draw func(screen.Screen)) error {
	if f == textFormat {
		draw(screen.New(cmd.OutOrStdout()))
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(map[string][]T{key: list})
}
