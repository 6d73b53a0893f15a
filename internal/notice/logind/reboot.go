package logind

import (
	"context"
	"errors"
	"fmt"

	"github.com/godbus/dbus/v5"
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
