//go:build !linux

package testbed

import "syscall"

// signalOnParentDeath does nothing: only Linux offers it.
func signalOnParentDeath(*syscall.SysProcAttr, syscall.Signal) {}
