package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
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
	addKubectlFlags(cmd, &t.kube)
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
	client, err := t.connect()
	if err != nil {
		return nil, nil, err
	}
	nodes, err := t.nodes(ctx, client, names)
	return client, nodes, err
}

func (t *target) connect() (*kube.Client, error) {
	t.kube.UserAgent = userAgent(t.cmd)
	return kube.Connect(t.kube)
}

// nodes is find for a command that needs every node that was named.
func (t *target) nodes(ctx context.Context, client *kube.Client, names []string) ([]model.Node, error) {
	nodes, missing, err := t.find(ctx, client, names)
	if len(missing) > 0 {
		return nil, fmt.Errorf("node %q not found: lastcall status lists the nodes, and lastcall history those that have gone", missing[0])
	}
	return nodes, err
}

func (t *target) find(ctx context.Context, client *kube.Client, names []string) (nodes []model.Node, missing []string, err error) {
	if len(names) == 0 {
		nodes, err = client.Nodes(ctx, t.selector)
		return nodes, nil, err
	}
	for _, name := range names {
		if strings.Contains(nodeName(name), "/") {
			return nil, nil, fmt.Errorf("%q is not a node: use NAME or node/NAME", name)
		}
		switch node, err := client.Node(ctx, nodeName(name)); {
		case model.Is(err, model.Gone):
			missing = append(missing, nodeName(name))
		case err != nil:
			return nil, nil, err
		default:
			nodes = append(nodes, node)
		}
	}
	return nodes, missing, nil
}
