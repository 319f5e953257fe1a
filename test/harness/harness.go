// Package harness runs real brokers, Winnow or Apache Kafka, as child
// processes for tests and benchmarks.
//
// Helpers stop the test when they fail. What they start is cleaned up with the
// test, and a failed test prints the log of each process. Broker settings and
// topic configs are written "key=value".
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Patience bounds every wait for something that is expected to happen. It is
// generous because tests share a small machine.
const Patience = 60 * time.Second

// T is the part of *testing.T that the harness needs.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Check stops the test unless err is nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// NumberFromEnv reads a variable such as SEED, which is 1 unless it is set.
func NumberFromEnv(t T, name string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), "1"), 10, 64)
	Check(t, err)
	return n
}

// Eventually polls until check returns nil, for at most Patience.
func Eventually(t T, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within polls until check returns nil, and fails with its last error after limit.
func Within(t T, limit time.Duration, check func() error) {
	t.Helper()
	began := time.Now()
	for {
		err := check()
		if err == nil {
			return
		}
		waited := time.Since(began)
		if waited > limit || t.Context().Err() != nil {
			t.Fatalf("after %v: %v", waited.Round(time.Millisecond), err)
		}
		time.Sleep(min(2*time.Millisecond+waited/10, 200*time.Millisecond))
	}
}

// Run gives a T to a program that is no test. Fatalf ends body and becomes the
// error. Cleanups have run when Run returns.
func Run(ctx context.Context, body func(T)) error {
	ctx, cancel := context.WithCancel(ctx)
	r := &run{ctx: ctx}
	untilFatal(func() { body(r) })
	cancel()
	for cleanup := r.nextCleanup(); cleanup != nil; cleanup = r.nextCleanup() {
		untilFatal(cleanup)
	}
	return r.failure()
}

// untilFatal runs f on its own goroutine, which Fatalf may end.
func untilFatal(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

type run struct {
	ctx context.Context

	mu       sync.Mutex
	err      error
	cleanups []func()
}

func (*run) Helper()                         {}
func (*run) Logf(format string, args ...any) { log.Printf(format, args...) }
func (r *run) Context() context.Context      { return r.ctx }
func (r *run) Failed() bool                  { return r.failure() != nil }

func (r *run) Fatalf(format string, args ...any) {
	r.mu.Lock()
	r.err = errors.Join(r.err, fmt.Errorf(format, args...))
	r.mu.Unlock()
	runtime.Goexit()
}

func (r *run) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *run) TempDir() string {
	dir, err := os.MkdirTemp("", "winnow-")
	Check(r, err)
	r.Cleanup(func() { Check(r, os.RemoveAll(dir)) })
	return dir
}

func (r *run) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *run) nextCleanup() func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.cleanups) == 0 {
		return nil
	}
	last := r.cleanups[len(r.cleanups)-1]
	r.cleanups = r.cleanups[:len(r.cleanups)-1]
	return last
}

func splitSetting(t T, setting string) (key, value string) {
	t.Helper()
	key, value, ok := strings.Cut(setting, "=")
	if !ok {
		t.Fatalf("setting %q is not key=value", setting)
	}
	return key, value
}
