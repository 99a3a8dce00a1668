package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// servers stands in for a test, so that a part can use the test bed.
type servers struct {
	testing.TB
	ctx      context.Context
	dir      string
	cleanups []func()
}

type fatal struct{ error }

// withServers runs a part, and then ends the servers that it started.
func withServers(ctx context.Context, dir string, part func(*servers) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	s := &servers{ctx: ctx, dir: dir}
	defer func() {
		cancel()
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		switch cause := recover().(type) {
		case nil:
		case fatal:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	return part(s)
}

func (s *servers) Context() context.Context        { return s.ctx }
func (s *servers) Cleanup(f func())                { s.cleanups = append(s.cleanups, f) }
func (*servers) Helper()                           {}
func (*servers) Failed() bool                      { return false }
func (*servers) Logf(string, ...any)               {}
func (*servers) Fatal(args ...any)                 { panic(fatal{errors.New(fmt.Sprint(args...))}) }
func (*servers) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }
func (s *servers) Skip(args ...any)                { s.Fatal(args...) }

// ArtifactDir keeps the logs of the last cluster's nodes.
func (s *servers) ArtifactDir() string { return s.dir }

func (s *servers) TempDir() string {
	dir, err := os.MkdirTemp(s.dir, "run-")
	s.must(err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *servers) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
		s.must(s.ctx.Err())
	}
}

func (s *servers) must(err error) {
	if err != nil {
		panic(fatal{err})
	}
}
