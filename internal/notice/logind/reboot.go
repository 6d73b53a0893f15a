package logind

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/godbus/dbus/v5"

	"github.com/lastcall-agent/lastcall/internal/text"
)

// CanReboot returns an error unless logind would reboot the machine for us.
func CanReboot(ctx context.Context, address string) error {
	b, err := dial(ctx, address)
	if err != nil {
		return err
	}
	defer b.Close()
	var answer string
	if err := b.call(ctx, manager+".CanReboot").Store(&answer); err != nil {
		return fmt.Errorf("ask logind: %w", err)
	}
	if answer != "yes" {
		return fmt.Errorf("logind answers %q to whether we may reboot", answer)
	}
	return nil
}

// Blocker says what blocks a shutdown, if anything does. Before systemd 257 logind
// lets root reboot past root's own locks, such as the one that APT holds while
// dpkg runs. A machine without logind has no locks.
func Blocker(ctx context.Context, address string) string {
	b, err := dial(ctx, address)
	if err != nil {
		return ""
	}
	defer b.Close()
	locks, err := b.shutdownLocks(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return "logind does not say whether anything blocks a shutdown"
	}
	for _, l := range locks {
		if strings.HasPrefix(l.Mode, "block") {
			return text.Clip(text.Plain(fmt.Sprintf("%s blocks a shutdown (%s)", l.Who, l.Why)), 200)
		}
	}
	return ""
}

// Reboot has logind reboot the machine. An error means that it will not: a call
// that gets no answer may have begun the shutdown that cut it off.
func Reboot(ctx context.Context, address string) error {
	b, err := dial(ctx, address)
	if err != nil {
		return err
	}
	defer b.Close()
	const interactive = false
	refusal, answered := errors.AsType[dbus.Error](b.call(ctx, manager+".Reboot", interactive).Err)
	if answered && refusal.Name != "org.freedesktop.DBus.Error.NoReply" {
		return fmt.Errorf("logind refuses: %w", refusal)
	}
	return nil
}
