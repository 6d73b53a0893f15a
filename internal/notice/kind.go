package notice

// Kind says what is going to happen, whichever source says so.
type Kind string

// The kinds of notice.
const (
	Spot        Kind = "spot"
	Terminate   Kind = "terminate"
	Maintenance Kind = "maintenance"
	Reboot      Kind = "reboot"
	Shutdown    Kind = "shutdown"
	Rebalance   Kind = "rebalance"
	Freeze      Kind = "freeze"
	Migrate     Kind = "migrate"
	// Upcoming is maintenance that has a date, and gets a notice of its own then.
	Upcoming  Kind = "upcoming"
	Request   Kind = "request"
	Condition Kind = "condition"
	Taint     Kind = "taint"
	Label     Kind = "label"
	Age       Kind = "age"
	// RebootRequest is a person's wish for a reboot, and RebootRequired a package manager's.
	RebootRequest  Kind = "reboot-request"
	RebootRequired Kind = "reboot-required"
	// Drill has a deadline at which nothing happens.
	Drill Kind = "drill"
	// Eviction is the cause of a gated drain. No source reports it.
	Eviction Kind = "eviction"
)

// Kinds lists every kind that a source may report.
func Kinds() []Kind {
	return []Kind{
		Spot, Terminate, Maintenance, Reboot, Shutdown, Rebalance, Freeze, Migrate, Upcoming,
		Request, Condition, Taint, Label, Age, RebootRequest, RebootRequired, Drill,
	}
}

// OnNode reports whether the kind is read off the Node, and so outlives a reboot.
func (k Kind) OnNode() bool {
	return k.Asked() || k == Condition || k == Taint || k == Label || k == Age || k == Drill
}

func (k Kind) alwaysSoft() bool {
	return k == Rebalance || k == Condition || k == Taint || k == Age || k.WantsReboot()
}

// Asked reports whether the kind is a person's own request.
func (k Kind) Asked() bool { return k == Request || k == RebootRequest }

// WantsReboot reports whether the agent itself is to reboot the machine, once it is drained.
func (k Kind) WantsReboot() bool { return k == RebootRequest || k == RebootRequired }
