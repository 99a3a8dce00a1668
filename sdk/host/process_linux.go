package host

import "syscall"

// A group of its own keeps the terminal's Ctrl-C from a plugin, and lets it be
// killed with its children. SIGHUP ends a plugin in any language; the SDK
// catches it to end the children too.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGHUP}
}
