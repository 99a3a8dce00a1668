// Package trust keeps a flow to the files and addresses that its server allows.
//
// Plugins are trusted code, and the authors of flows are not. So a plugin opens
// every file that a setting can name, and makes every connection, through the
// [Policy] in its Env.
package trust

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// Policy says what a source, sink or connection may reach. The zero value
// restricts nothing. It is safe for concurrent use.
type Policy struct {
	// Confined turns on the rules for paths, redirects and the machine's role, and
	// denies link-local and cloud metadata addresses.
	Confined bool
	// Roots are the folders under which local paths are usable.
	Roots []string
	// Forbidden folders are not usable, even under a root.
	Forbidden []string
	// Exempt files and folders are usable, whatever Roots and Forbidden say.
	Exempt []string
	// Allow and Deny hold IP addresses, CIDR ranges and host names, which may start
	// with "*.". Each may end in ":PORT". Deny wins, and an Allow that is not empty
	// refuses all else.
	Allow, Deny []string
	// MachineRole lets a confined node use the machine's own cloud identity.
	MachineRole bool
}

// Validate reports the entries that cannot be understood, without I/O.
func (p Policy) Validate() error {
	var problems []error
	for _, root := range p.Roots {
		if !filepath.IsAbs(root) {
			problems = append(problems, fmt.Errorf("--allow-path %q must be an absolute path", root))
		}
	}
	for _, name := range slices.Concat(p.Forbidden, p.Exempt) {
		if !filepath.IsAbs(name) {
			problems = append(problems, fmt.Errorf("the server's own path %q must be absolute", name))
		}
	}
	_, _, err := p.rules()
	return errors.Join(append(problems, err)...)
}

// Refusal is the error for what a policy does not allow. The SDK takes it for fatal,
// however it is wrapped.
type Refusal struct{ message string }

// Refusef makes a [Refusal] under a plugin's own rule. Name the rule and the fix.
func Refusef(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

func (r *Refusal) Error() string { return r.message }

// RetryableError keeps the AWS SDK from trying again.
func (*Refusal) RetryableError() bool { return false }

// Refused reports whether err is or wraps a [Refusal].
func Refused(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}
