package host

import (
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/sdk/internal/wire"
)

// A plugin gets its settings in its config, and of the hub's environment only
// what locates files, proxies, certificates and the cloud's credential chain,
// and what tunes the Go runtime.
var (
	allowedNames = []string{
		"PATH", "HOME", "USER", "TMPDIR", "TZ", "LANG", "LC_ALL", "SSL_CERT_FILE", "SSL_CERT_DIR",
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
		"GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG", "GORACE", "GOCOVERDIR", "RUNNEL_PROFILE_DIR",
	}
	allowedPrefix = "AWS_"
)

func allowedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(allowedNames, name) && !strings.HasPrefix(name, allowedPrefix)
	})
}

// Profile writes this process's CPU profile beside those of its plugins, in the folder
// that RUNNEL_PROFILE_DIR names. Without that variable it does nothing.
func Profile(name string, log hclog.Logger) (stop func()) { return wire.Profile(name, log) }
