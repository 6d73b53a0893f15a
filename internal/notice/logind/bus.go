package logind

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	service = "org.freedesktop.login1"
	manager = service + ".Manager"
	object  = "/org/freedesktop/login1"

	defaultAddress = "unix:path=/run/dbus/system_bus_socket"
	callTimeout    = 2 * time.Second
	// maxLimit stands in for InhibitDelayMaxSec=infinity, which would overflow.
	maxLimit = time.Hour
)

// Address returns the address of the system bus.
func Address() string {
	if address := os.Getenv("DBUS_SYSTEM_BUS_ADDRESS"); address != "" {
		return address
	}
	return defaultAddress
}

// present reports whether there is a socket at a bus address.
func present(address string) bool {
	path, byPath := strings.CutPrefix(address, "unix:path=")
	path, _, _ = strings.Cut(path, ",")
	_, err := os.Stat(path)
	return !byPath || err == nil
}

// bus is one connection to the system bus.
type bus struct{ *dbus.Conn }

// dial connects for as long as ctx lasts.
func dial(ctx context.Context, address string) (bus, error) {
	conn, err := dbus.Dial(address, dbus.WithContext(ctx))
	if err != nil {
		return bus{}, fmt.Errorf("connect to the system bus: %w", err)
	}
	// The handshake takes no context, and a stopped bus daemon never answers.
	watchdog := time.AfterFunc(callTimeout, func() { _ = conn.Close() })
	defer watchdog.Stop()
	err = conn.Auth(nil)
	if err == nil {
		err = conn.Hello()
	}
	if err != nil {
		_ = conn.Close()
		return bus{}, fmt.Errorf("log in to the system bus, which takes only users that the host knows, such as root: %w", err)
	}
	return bus{conn}, nil
}

// call never starts logind: during a shutdown that would only queue a job.
func (b bus) call(ctx context.Context, method string, args ...any) *dbus.Call {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return b.Object(service, object).CallWithContext(ctx, method, dbus.FlagNoAutoStart, args...)
}

// status is what logind says about shutdowns.
type status struct {
	preparing bool
	// limit is how long a delay lock can hold a shutdown.
	limit time.Duration
	// scheduled is the kind of a shutdown that is set for later, at due.
	scheduled       string
	due             time.Time
	scheduleUnknown bool
}

func (b bus) status(ctx context.Context) (status, error) {
	return readStatus(func(name string) (value dbus.Variant, err error) {
		err = b.call(ctx, "org.freedesktop.DBus.Properties.Get", manager, name).Store(&value)
		return value, err
	})
}

// readStatus asks for each property by itself. GetAll has logind probe the EFI
// partition every time, and fails whole if any one property does.
func readStatus(get func(name string) (dbus.Variant, error)) (status, error) {
	properties := map[string]dbus.Variant{}
	for _, name := range []string{"PreparingForShutdown", "InhibitDelayMaxUSec"} {
		var err error
		properties[name], err = get(name)
		if err != nil {
			return status{}, fmt.Errorf("ask logind for %s: %w", name, err)
		}
	}
	var unread error
	properties["ScheduledShutdown"], unread = get("ScheduledShutdown")
	s, err := parseStatus(properties)
	s.scheduleUnknown = unread != nil
	return s, err
}

func parseStatus(properties map[string]dbus.Variant) (status, error) {
	preparing, hasPreparing := properties["PreparingForShutdown"].Value().(bool)
	micros, hasLimit := properties["InhibitDelayMaxUSec"].Value().(uint64)
	if !hasPreparing || !hasLimit {
		return status{}, errIncomplete
	}
	s := status{preparing: preparing, limit: maxLimit}
	if micros < uint64(maxLimit/time.Microsecond) {
		s.limit = time.Duration(micros) * time.Microsecond
	}
	var schedule struct {
		Kind   string
		Micros uint64
	}
	const year2200 = 7258118400e6 // "None" is the largest uint64.
	if value := properties["ScheduledShutdown"].Value(); value != nil && dbus.Store([]any{value}, &schedule) == nil &&
		schedule.Kind != "" && !strings.HasPrefix(schedule.Kind, "dry-") && schedule.Micros > 0 && schedule.Micros < year2200 {
		s.scheduled = schedule.Kind
		s.due = time.UnixMicro(int64(schedule.Micros)).UTC()
	}
	return s, nil
}

// inhibit takes a delay lock, which lasts until the file is closed.
func (b bus) inhibit(ctx context.Context) (*os.File, error) {
	var fd dbus.UnixFD
	if err := b.call(ctx, manager+".Inhibit", "shutdown", "lastcall", "Draining the Kubernetes node", "delay").Store(&fd); err != nil {
		return nil, fmt.Errorf("take a shutdown delay lock: %w", err)
	}
	return os.NewFile(uintptr(fd), "logind delay lock"), nil
}

// lock is an inhibitor, as ListInhibitors has it.
type lock struct {
	What, Who, Why, Mode string
	UID, PID             uint32
}

// shutdownLocks returns the locks that delay or block a shutdown.
func (b bus) shutdownLocks(ctx context.Context) (locks []lock, err error) {
	err = b.call(ctx, manager+".ListInhibitors").Store(&locks)
	return slices.DeleteFunc(locks, func(l lock) bool { return !strings.Contains(l.What, "shutdown") }), err
}

// kubeletHoldsLock reports whether the kubelet's own graceful shutdown is on.
func (b bus) kubeletHoldsLock(ctx context.Context) bool {
	locks, _ := b.shutdownLocks(ctx) // This only feeds a warning; the status call reports a broken logind.
	return slices.ContainsFunc(locks, func(l lock) bool { return l.Who == "kubelet" })
}
