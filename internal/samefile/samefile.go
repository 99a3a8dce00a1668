// Package samefile tells whether processes, on one machine or several, see the same file at a path. It writes nothing.
package samefile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Sight is what one process sees at a path. Two that are equal are of the same file.
type Sight struct {
	// ID is that of the file, or else of the nearest folder above it that exists.
	ID     string `json:"id"`
	Exists bool   `json:"exists"`
}

// networked lists the file systems whose inode numbers are the same on every machine:
// NFS, SMB in its three forms, Ceph, Lustre, GPFS, GFS2 and OCFS2.
var networked = []uint32{0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x00c36400, 0x0bd00bd0, 0x47504653, 0x01161970, 0x7461636f}

// machine is the same in all containers of one kernel, as their device numbers are.
var machine = sync.OnceValue(func() string {
	if id, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		return strings.TrimSpace(string(id))
	}
	name, _ := os.Hostname()
	return name
})

// Look returns the sight of each absolute path.
func Look(paths []string) []Sight {
	sights := make([]Sight, len(paths))
	for i, path := range paths {
		var file syscall.Stat_t
		for at := path; sights[i].ID == ""; at = filepath.Dir(at) {
			var system syscall.Statfs_t
			if syscall.Stat(at, &file) != nil && at != filepath.Dir(at) {
				continue
			} else if syscall.Statfs(at, &system) == nil && slices.Contains(networked, uint32(system.Type)) {
				sights[i] = Sight{fmt.Sprintf("%x %d", system.Type, file.Ino), at == path}
			} else {
				sights[i] = Sight{fmt.Sprintf("%s %d %d", machine(), file.Dev, file.Ino), at == path}
			}
		}
	}
	return sights
}
