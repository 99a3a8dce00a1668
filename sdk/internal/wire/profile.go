package wire

import (
	"os"
	"runtime/pprof"

	"github.com/hashicorp/go-hclog"
)

// Profile writes a CPU profile into the folder that RUNNEL_PROFILE_DIR names.
func Profile(name string, log hclog.Logger) (stop func()) {
	dir := os.Getenv("RUNNEL_PROFILE_DIR")
	if dir == "" {
		return func() {}
	}
	f, err := os.CreateTemp(dir, name+"-*.pprof")
	if err == nil {
		err = pprof.StartCPUProfile(f)
	}
	if err != nil {
		log.Warn("no CPU profile", "error", err)
	}
	return pprof.StopCPUProfile
}
