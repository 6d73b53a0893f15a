package rig

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/tools"
)

// Process is a program that runs until it is stopped or its T ends.
type Process struct {
	*exec.Cmd
	log   string
	ended chan struct{}
}

// Tool returns the path of a program that package tools knows.
func Tool(t T, program string) string { return Must(tools.Find(context.Background(), program))(t) }

// Root returns the root of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// TempDir returns a directory that is removed when t ends.
func TempDir(t T) string {
	dir := Must(os.MkdirTemp("", "lastcall-"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// FreeAddress returns a free loopback address. Its port is below the range
// that the kernel hands to outgoing connections, so that none can take it
// before the program that it is meant for.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.N(20000))
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}

// Command returns a command whose environment leads it to no real cluster,
// cloud or bus, and which dies with this process.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "KUBECACHEDIR=/dev/null", "GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"DBUS_SYSTEM_BUS_ADDRESS=unix:path=/nonexistent", "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy",
		"AWS_ENDPOINT_URL=http://127.0.0.1:1", "AWS_EC2_METADATA_DISABLED=true",
	}
	return cmd
}

// Start runs a command in the background. If t fails, the end of its output is shown.
func Start(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	log := Must(os.Create(filepath.Join(TempDir(t), "log")))(t)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, cmp.Or(cmd.Stderr, io.Writer(log))
	require.NoError(t, cmd.Start())
	p := &Process{Cmd: cmd, log: log.Name(), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState has the result.
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.Stop(syscall.SIGKILL)
		output := p.Output()
		if strings.Contains(output, "DATA RACE") || strings.Contains(output, "\ngoroutine 1 [") {
			t.Errorf("%s crashed", cmd.Path)
		}
		if t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(cmd.Path), output[max(0, len(output)-6000):])
		}
	})
	return p
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	content, _ := os.ReadFile(p.log)
	return string(content)
}

// Running reports whether the process is still there.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Stop sends a signal and returns the exit code.
func (p *Process) Stop(signal syscall.Signal) int {
	_ = p.Process.Signal(signal) // It may have ended already.
	<-p.ended
	return p.ProcessState.ExitCode()
}

// AwaitOutput waits until the process has printed something.
func (p *Process) AwaitOutput(t T, part string) {
	t.Helper()
	Await(t, fmt.Sprintf("%q in the output", part), func() bool { return strings.Contains(p.Output(), part) })
}

// AwaitExit waits for the process to end by itself, and returns the exit code.
func (p *Process) AwaitExit(t T) int {
	t.Helper()
	Await(t, "the process to exit", func() bool { return !p.Running() })
	return p.ProcessState.ExitCode()
}

// Shell runs a command to its end, requires that it succeeds, and returns its output.
func Shell(t T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
	return string(output)
}

// Build compiles lastcall as it is released, or else with the race detector.
func Build(t T, race bool) string {
	if !race {
		Shell(t, exec.Command("make", "-C", Root(), "build"))
		return filepath.Join(Root(), "bin", "lastcall")
	}
	path := filepath.Join(TempDir(t), "lastcall")
	Shell(t, exec.Command("go", "build", "-C", Root(), "-race", "-o", path, "./cmd/agent"))
	return path
}
