package workload

import "github.com/lastcall-agent/lastcall/internal/model"

// Operator is what a known operator requires of a drain for one kind of its
// pods. None of them is ever released, so their labels are never touched.
type Operator struct {
	Name string
	// AtOnce means that the eviction is how the operator learns that the pod
	// has to move. It refuses, moves the pod, and is waited for.
	AtOnce bool
	// UsedBy, if set, names the pods that this one has to outlive.
	UsedBy func(pod, user model.Pod) bool
}

// signature recognises an operator's pods by their controller or by a label.
// An empty value stands for any.
type signature struct {
	owner        model.OwnerKind
	label, value string
}

func (s signature) matches(pod *model.Pod) bool {
	value, labelled := pod.Labels[s.label]
	return (s.owner != "" && pod.Owner.Kind == s.owner) || (labelled && (s.value == "" || value == s.value))
}

var (
	launcher = signature{"VirtualMachineInstance", "kubevirt.io", "virt-launcher"}

	operators = []struct {
		signature
		Operator
	}{
		{signature{"InstanceManager", "longhorn.io/component", "instance-manager"}, Operator{Name: "Longhorn", UsedBy: mountsAClaim}},
		{signature{"", "kubevirt.io", "hotplug-disk"}, Operator{Name: "KubeVirt", UsedBy: runsItsMachine}},
		{launcher, Operator{Name: "KubeVirt", AtOnce: true}},
		{signature{"StrimziPodSet", "strimzi.io/controller", "strimzipodset"}, Operator{Name: "Strimzi", AtOnce: true}},
		{signature{"", "strimzi.io/broker-role", ""}, Operator{Name: "Strimzi", AtOnce: true}},
	}
)

// OperatorOf returns the zero Operator for an ordinary pod.
func OperatorOf(pod model.Pod) Operator {
	for i := range operators {
		known := &operators[i]
		if known.matches(&pod) {
			return known.Operator
		}
	}
	return Operator{}
}

// mountsAClaim does not ask whose volume it is: waiting for too many pods costs
// nothing, and a claim may be unreadable.
func mountsAClaim(_, user model.Pod) bool { return len(user.Claims) > 0 }

func runsItsMachine(hotplug, user model.Pod) bool {
	return hotplug.Owner.UID == user.UID || (hotplug.Owner.Kind != "Pod" && launcher.matches(&user))
}
