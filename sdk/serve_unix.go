//go:build unix

package sdk

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/go-plugin"
)

// dieWithHub ends this process and its children when the hub is gone, however
// it went. Linux sends SIGHUP at once; elsewhere the parent's id is watched.
func dieWithHub() {
	hub := os.Getppid()
	gone := make(chan os.Signal, 1)
	// SIGPIPE comes from logging to a hub that is dead, and must not end the
	// process before its children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Notify(gone, syscall.SIGHUP)
	go func() {
		for os.Getppid() == hub {
			select {
			case <-gone:
				hub = -1
			case <-time.After(2 * time.Second):
			}
		}
		if dir := os.Getenv(plugin.EnvUnixSocketDir); dir != "" {
			removeSockets(dir)
		}
		if syscall.Getpgrp() == os.Getpid() {
			_ = syscall.Kill(0, syscall.SIGKILL)
		}
		os.Exit(1)
	}()
}

// removeSockets removes the plugin's own folder, unless more than sockets is in it.
func removeSockets(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type() == os.ModeSocket {
			_ = os.Remove(dir + "/" + e.Name())
		}
	}
	_ = os.Remove(dir)
}
