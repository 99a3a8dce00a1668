//go:build unix && !linux

package host

import "syscall"

// There is no signal at a parent's death here, so the SDK watches for it.
func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
