package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// shrinkRuntime tunes Go for a process that idles on every node. Its usual
// variables still have the last word.
func shrinkRuntime() {
	// The heap is so small that collecting it twice as often is cheap.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// Go would keep memory for each of the node's cores, and wake a second
	// thread at every poll. A drain waits on the API server, not on us.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}
