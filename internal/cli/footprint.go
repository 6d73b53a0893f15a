package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// The heap of an idle agent is so small that collecting it twice as often as Go
// would is cheap. In a drain that would be a third of the agent's CPU.
const idleGCPercent, drainGCPercent = 50, 100

// shrinkRuntime tunes Go for a process that idles on every node. Its usual
// variables still have the last word.
func shrinkRuntime() {
	paceCollector(false)
	// Go would keep memory for each of the node's cores, and wake a second
	// thread at every poll. A drain waits on the API server, not on us.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

func paceCollector(draining bool) {
	switch {
	case os.Getenv("GOGC") != "":
	case draining:
		debug.SetGCPercent(drainGCPercent)
	default:
		debug.SetGCPercent(idleGCPercent)
	}
}
