package testbed

import (
	"runtime/debug"
	"slices"
)

// Racing reports whether the race detector is on. Its own memory is several times the program's.
func Racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
