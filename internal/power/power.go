// Package power reboots the machine.
package power

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/google/shlex"

	"github.com/lastcall-agent/lastcall/internal/notice/logind"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Switch reboots through a command if it has one, and otherwise through logind.
type Switch struct {
	Command Command
	// Bus is logind's address.
	Bus string
}

// Check says why a reboot would fail, so that no node is drained for nothing.
func (s Switch) Check(ctx context.Context) error {
	if len(s.Command) > 0 {
		if _, err := exec.LookPath(s.Command[0]); err != nil {
			return fmt.Errorf("--reboot-command cannot be run: %w", err)
		}
	} else if err := logind.CanReboot(ctx, s.Bus); err != nil {
		return fmt.Errorf("%w; run as root on the host, set the chart's logind.enabled, or set --reboot-command", err)
	}
	return nil
}

// Lock says what has locked the machine against a reboot for now, if anything has.
// That holds for a command too, which may well go round logind.
func (s Switch) Lock(ctx context.Context) string { return logind.Blocker(ctx, s.Bus) }

// Reboot asks for the reboot. An error means that none is coming.
func (s Switch) Reboot(ctx context.Context) error {
	if len(s.Command) == 0 {
		return logind.Reboot(ctx, s.Bus)
	}
	command := exec.CommandContext(ctx, s.Command[0], s.Command[1:]...)
	command.WaitDelay = time.Second // A child that it leaves behind may keep its output open.
	output, err := command.CombinedOutput()
	// The shutdown that a command has begun may well kill it.
	if exit, exited := errors.AsType[*exec.ExitError](err); err == nil || errors.Is(err, exec.ErrWaitDelay) || (exited && !exit.Exited()) {
		return nil
	}
	return fmt.Errorf("--reboot-command: %s", text.Clip(text.Plain(strings.TrimSuffix(err.Error()+": "+strings.TrimSpace(string(output)), ": ")), 300))
}

// Command is a program and its arguments. It is a flag value.
type Command []string

// Set splits a line as a shell would.
func (c *Command) Set(line string) error {
	words, err := shlex.Split(line)
	if err != nil {
		return fmt.Errorf("close its quotes: %w", err)
	}
	for _, word := range strings.Fields(line) {
		if operator := slices.Contains([]string{"&&", "||", "|", ";", "&", ">", ">>", "<"}, word); operator && slices.Contains(words, word) {
			return fmt.Errorf(`it is run without a shell, so %s would be an argument: write sh -c '...' to have one`, word)
		}
	}
	*c = words
	return nil
}

func (c *Command) String() string { return strings.Join(*c, " ") }

// Type names the value in help text.
func (*Command) Type() string { return "command" }
