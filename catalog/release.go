package catalog

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// Platform is this machine's. A binary for AnyPlatform, such as a script, runs on all.
const (
	Platform    = runtime.GOOS + "-" + runtime.GOARCH
	AnyPlatform = "any"
)

// Release is one version of a plugin, as a lock pins it. It is never changed in place.
type Release struct {
	Name         string `json:"name"`
	Version      string `json:"version"`
	Summary      string `json:"summary,omitempty"`
	Protocol     int    `json:"protocol"`
	StateVersion int    `json:"stateVersion"`
	// Schemas is the digest of its config schemas.
	Schemas string `json:"schemas"`
	// Binaries has the digest of each platform's.
	Binaries map[string]string `json:"binaries,omitempty"`
	// Builtin says that it came with Runnel. The other fields tell of a package.
	Builtin     bool   `json:"builtin,omitempty"`
	SignedBy    string `json:"signedBy,omitempty"`
	Source      string `json:"source,omitempty"`
	Conformance string `json:"conformance,omitempty"`
}

func (r Release) String() string { return r.Name + " " + r.Version }

// Digest is that of the binary for this machine, if there is one.
func (r Release) Digest() string { return cmp.Or(r.Binaries[Platform], r.Binaries[AnyPlatform]) }

// SameBinaries reports whether two releases are the same programs.
func (r Release) SameBinaries(other Release) bool { return maps.Equal(r.Binaries, other.Binaries) }

// Origin says who answers for a release.
func (r Release) Origin() string {
	switch {
	case r.Builtin:
		return "built in"
	case r.SignedBy != "":
		return "signed by " + r.SignedBy
	}
	return "unsigned"
}

// Fits refuses a release that cannot run here.
func (r Release) Fits() error {
	if r.Protocol != host.Protocol {
		return fmt.Errorf("%s speaks protocol %d, and this Runnel speaks %d: use a version of the plugin that is made for it", r, r.Protocol, host.Protocol)
	} else if r.Digest() == "" {
		return fmt.Errorf("%s has no binary for the platform %s, only for: %s", r, Platform, strings.Join(slices.Sorted(maps.Keys(r.Binaries)), ", "))
	}
	return nil
}

const (
	scheme = "sha256:"
	// longestWord bounds a name or a version, which are parts of files' names, and longestText the rest.
	longestWord, longestText = 100, 2000
	mostPlatforms            = 32
)

var (
	validDigest   = regexp.MustCompile(`^` + scheme + `[0-9a-f]{64}$`)
	validPlatform = regexp.MustCompile(`^(` + AnyPlatform + `|[a-z0-9]{1,20}-[a-z0-9]{1,20})$`)
)

// Check refuses a release whose words could not be trusted in a path, or would swell the state.
func (r Release) Check() error {
	if !sdk.ValidName(r.Name) || len(r.Name) > longestWord {
		return fmt.Errorf("%.100q cannot name a plugin", r.Name)
	} else if err := CheckVersion(r.Version); err != nil {
		return fmt.Errorf("%s: %w", r.Name, err)
	} else if len(r.Binaries) > mostPlatforms || max(len(r.Summary), len(r.Schemas), len(r.SignedBy), len(r.Source), len(r.Conformance)) > longestText {
		return fmt.Errorf("%s has more than %d platforms, or a text of more than %d bytes", r, mostPlatforms, longestText)
	}
	for platform, digest := range r.Binaries {
		if !validPlatform.MatchString(platform) {
			return fmt.Errorf("%s: %.100q is no platform, such as linux-amd64", r, platform)
		} else if !validDigest.MatchString(digest) {
			return fmt.Errorf("%s: the checksum for %s is not %s and 64 hexadecimal digits", r, platform, scheme)
		}
	}
	return nil
}

// CheckVersion refuses all but a whole semantic version.
func CheckVersion(version string) error {
	if _, err := semver.StrictNewVersion(version); err != nil || len(version) > longestWord {
		return fmt.Errorf("%.100q is no semantic version, such as 1.2.0", version)
	}
	return nil
}

// Compare orders releases by name and version. Builds of one version are equal.
func Compare(a, b Release) int {
	x, _ := semver.NewVersion(a.Version)
	y, _ := semver.NewVersion(b.Version)
	if a.Name != b.Name || x == nil || y == nil {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Version, b.Version))
	}
	return x.Compare(y)
}

// Range returns a test for the versions in a range such as ^1.2, or 1.2.3+build for that one alone. An
// empty range has all but pre-releases.
func Range(text string) (func(version string) bool, error) {
	if strings.Contains(text, "+") && CheckVersion(text) == nil {
		return func(version string) bool { return version == text }, nil
	}
	constraint, err := semver.NewConstraint(cmp.Or(text, "*"))
	if err != nil {
		return nil, fmt.Errorf("%.100q is no version or range; write one such as 1.2.0, ^1.2 or >=1.2,<2", text)
	}
	return func(version string) bool {
		v, err := semver.NewVersion(version)
		return err == nil && constraint.Check(v)
	}, nil
}

func digestOfHash(h hash.Hash) string { return fmt.Sprintf("%s%x", scheme, h.Sum(nil)) }

func digestOfBytes(data []byte) string { return fmt.Sprintf("%s%x", scheme, sha256.Sum256(data)) }

// DigestOf returns a file's checksum, with its scheme.
func DigestOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return digestOfHash(sum), err
}
