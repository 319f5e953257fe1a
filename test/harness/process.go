package harness

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// forking is held for reading while a child is between fork and exec.
var forking sync.RWMutex

// Process is a program running in the background.
type Process struct {
	t       T
	cmd     *exec.Cmd
	logPath string
	ended   chan struct{}
}

func spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// The parent that a child dies with is a thread, so keep this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.ended)
		forking.RLock()
		err := cmd.Start()
		forking.RUnlock()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState says how it ended.
		}
	}()
	Check(t, <-started)
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Log returns standard output and standard error so far.
func (p *Process) Log() string {
	p.t.Helper()
	output, err := os.ReadFile(p.logPath)
	Check(p.t, err)
	return string(output)
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Check(p.t, err)
	}
}

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code, which is -1 after death by a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	if !p.endsWithin(Patience) {
		// Go programs and the JVM both answer SIGQUIT by logging their stacks.
		p.Signal(syscall.SIGQUIT)
		p.endsWithin(2 * time.Second)
		p.t.Fatalf("%s did not end within %v", p.cmd.Path, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *Process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(limit):
		return false
	}
}
