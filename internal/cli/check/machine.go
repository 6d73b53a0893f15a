package check

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

// ErrOtherMachine means that a drain would empty the wrong node.
var ErrOtherMachine = errors.New("is another machine's")

// Machine checks that a Node is this machine's, where its providerID and the
// metadata both name an instance. Any error but ErrOtherMachine is the
// metadata service's, and leaves the matter open.
func Machine(ctx context.Context, node model.Node, clouds []notice.Platform, options func(notice.Platform) notice.Options) error {
	for _, cloud := range clouds {
		if !cloud.Cloud() || !cloud.ProviderID(node.ProviderID) {
			continue
		}
		named := cloud.InstanceOf(node.ProviderID)
		if named == "" {
			return nil
		}
		actual, err := cloud.Instance(ctx, options(cloud))
		if err != nil || strings.EqualFold(named, actual) {
			return err
		}
		return fmt.Errorf("node %q %w: its providerID names instance %s, and the metadata service says that this is %s", node.Name, ErrOtherMachine, named, actual)
	}
	return nil
}
