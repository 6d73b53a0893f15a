package notice

import (
	"context"
	"io/fs"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// DMIDir is where Linux shows the firmware's description of the machine.
const DMIDir = "/sys/class/dmi/id"

// PlatformName is a value of --source.
type PlatformName string

// Platform is a cloud or a service of the host, as its package declares it.
type Platform struct {
	Name PlatformName
	// AddFlags, if set, adds the platform's own flags.
	AddFlags func(*pflag.FlagSet)
	// Needed, if set, names a flag that was given and is of no use without the platform.
	Needed func() string
	// Sources is called once the flags are parsed.
	Sources func(Options) []Source

	// URL returns the address of a cloud's metadata service.
	URL func() string
	// ProviderID and Firmware recognise a cloud, without using the network.
	ProviderID func(string) bool
	Firmware   func(DMI) bool
	// InstanceOf returns the instance that one of the cloud's providerIDs names,
	// or nothing. Instance asks the metadata service for the same name.
	InstanceOf func(providerID string) string
	Instance   func(context.Context, Options) (string, error)
	// Examine, if set, returns what doctor is to warn of.
	Examine func(context.Context, Options, Machine) []Advice
	// Present recognises a service of the host.
	Present func() bool
}

// Cloud reports whether the platform is a cloud, of which a machine has one at most.
func (p Platform) Cloud() bool { return p.URL != nil }

// Machine is what Examine may know beyond the platform's own flags.
type Machine struct {
	Node model.Node
	// HoldsShutdown means that logind is a source.
	HoldsShutdown bool
}

// Advice is a setting of the machine that would spoil a drain, and its fix.
type Advice struct{ Problem, Fix string }

func (a Advice) String() string { return a.Problem + ": " + a.Fix }

// Options are the settings that all platforms share.
type Options struct {
	// URL is that of the metadata service.
	URL string
	// ReadOnly forbids every call that changes something in the cloud.
	ReadOnly bool
}

// Scheme returns a test for providerIDs that begin with scheme://.
func Scheme(scheme string) func(string) bool {
	return func(providerID string) bool { return strings.HasPrefix(providerID, scheme+"://") }
}

// InstanceIn returns an InstanceOf that takes the first group of a pattern.
func InstanceIn(pattern string) func(string) string {
	return func(providerID string) string {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(providerID); match != nil {
			return match[1]
		}
		return ""
	}
}

// DMI is the files in DMIDir.
type DMI struct{ Files fs.FS }

// Read returns one value, or nothing if the firmware has none.
func (d DMI) Read(name string) string {
	content, _ := fs.ReadFile(d.Files, name) // A missing file is no evidence.
	return strings.TrimSpace(string(content))
}

// Detect returns the cloud that a Node's providerID names, or else the one that
// the firmware does.
func Detect(platforms []Platform, providerID string, dmi DMI) (Platform, bool) {
	for _, p := range platforms {
		if p.Cloud() && p.ProviderID(providerID) {
			return p, true
		}
	}
	for _, p := range platforms {
		if p.Cloud() && p.Firmware(dmi) {
			return p, true
		}
	}
	return Platform{}, false
}
