package kube

import (
	"cmp"
	"path"
	"regexp"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

var (
	commandEnd    = regexp.MustCompile("[;&|(){}`\n]")
	sleepArgument = regexp.MustCompile(`^(\d{1,6}(?:\.\d*)?|\.\d+)([smh]?)$`)
)

// preStopSleeps returns the longest sleep of any container, and the shortest of
// an ordinary one. A hook delays SIGTERM for its own container only.
func preStopSleeps(spec *corev1.PodSpec) (longest, shortest time.Duration) {
	for i := range spec.InitContainers {
		longest = max(longest, preStopSleep(spec.InitContainers[i].Lifecycle))
	}
	for i := range spec.Containers {
		sleep := preStopSleep(spec.Containers[i].Lifecycle)
		longest = max(longest, sleep)
		if i == 0 || sleep < shortest {
			shortest = sleep
		}
	}
	return longest, shortest
}

// preStopSleep returns how long a container's hook sleeps, as far as can be read from it.
func preStopSleep(hooks *corev1.Lifecycle) (total time.Duration) {
	if hooks == nil || hooks.PreStop == nil {
		return 0
	}
	hook := hooks.PreStop
	switch {
	case hook.Sleep != nil:
		return seconds(hook.Sleep.Seconds)
	case hook.Exec != nil:
		for _, command := range commandEnd.Split(strings.Join(hook.Exec.Command, " "), -1) {
			total += sleepOf(command)
		}
	}
	return total
}

// sleepOf adds up the arguments of sleep in one command of a script, as sleep does.
func sleepOf(command string) (total time.Duration) {
	words := strings.FieldsFunc(command, func(r rune) bool { return unicode.IsSpace(r) || r == '"' || r == '\'' })
	sleeping := false
	for _, word := range words {
		match := sleepArgument.FindStringSubmatch(word)
		if !sleeping || match == nil {
			sleeping = path.Base(word) == "sleep"
			continue
		}
		d, _ := time.ParseDuration(match[1] + cmp.Or(match[2], "s")) // The pattern admits only durations.
		total += d
	}
	return total
}
