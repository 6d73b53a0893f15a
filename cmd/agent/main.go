// Command lastcall drains a Kubernetes node before its machine goes away.
package main

import (
	"os"

	"github.com/lastcall-agent/lastcall/internal/cli"
)

// version is set by the linker.
var version = "dev"

func main() { os.Exit(cli.Main(version)) }
