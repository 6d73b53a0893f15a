package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

// machineTimeout is how long a drain waits for the metadata service to say
// which machine this is.
const machineTimeout = time.Second

// verify fails the agent if the Node is another machine's. A metadata service
// that does not say so at once is asked on in the background.
func (a runner) verify(ctx context.Context, node model.Node, fail func(error)) {
	waiting, answered := context.WithTimeout(ctx, machineTimeout)
	defer answered()
	go func() {
		for began := time.Now(); ; {
			asking, cancel := context.WithTimeout(ctx, readyTimeout)
			err := a.sources.checkMachine(asking, node)
			cancel()
			if errors.Is(err, check.ErrOtherMachine) {
				fail(fmt.Errorf("%w; %s", err, check.NodeFix))
			}
			answered()
			if err == nil || metadata.HasStatus(err, http.StatusNotFound) || !backoff.Sleep(ctx, backoff.Pause(time.Since(began), time.Second, time.Minute)) {
				return
			}
		}
	}()
	<-waiting.Done()
}

func (a runner) discover(node model.Node) []notice.Source {
	found := a.sources.open(a.sources.detected(node.ProviderID))
	if len(found) > 0 {
		a.log.Info("found the cloud", "sources", names(found))
	} else if a.sources.has(autoSource) && len(a.sources.known()) == 0 {
		a.log.Warn("found no cloud and no logind, so only requests on the Node are heard; set --source if that is wrong")
	}
	return found
}

func names(sources []notice.Source) string {
	all := make([]string, len(sources))
	for i, source := range sources {
		all[i] = string(source.Name)
	}
	return strings.Join(all, ",")
}
