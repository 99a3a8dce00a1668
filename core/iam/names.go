package iam

import (
	"regexp"
	"strings"
)

var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$`)

// CheckName refuses a name for a user, group, policy or key that would need quoting
// in a path, a page or a shell.
func CheckName(field, name string) error {
	if !plainName.MatchString(name) {
		return fieldErrorf(field, "must be 1 to 128 letters, digits or . _ @ + -, and begin with a letter or digit")
	}
	return nil
}

// CheckUsername is [CheckName] for a new user.
func CheckUsername(field, name string) error {
	if strings.EqualFold(name, Local.User) {
		return fieldErrorf(field, "%q is reserved for commands on the data directory", name)
	}
	return CheckName(field, name)
}
