package service

import (
	"errors"
	"fmt"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// The classes of errors, for errors.Is. A wrong spec is a [flow.Problems], and a
// wrong field of a request an *[iam.FieldError].
var (
	// ErrNotFound marks what does not exist, or is another owner's.
	ErrNotFound = errors.New("not found")
	// ErrInvalid marks a request that cannot be served as it stands.
	ErrInvalid = errors.New("invalid")
	// ErrConflict marks a request that the present state does not allow.
	ErrConflict = state.ErrConflict
	// ErrUnauthorized marks a caller who is not signed in, and ErrForbidden one who lacks a right.
	ErrUnauthorized = errors.New("unauthorized")
	ErrForbidden    = errors.New("forbidden")
	// ErrUnreachable marks an outage of an outside system.
	ErrUnreachable = errors.New("unreachable")
)

type classified struct {
	error
	class error
}

func (c classified) Is(target error) bool { return target == c.class }

func (c classified) Unwrap() error { return c.error }

// errorf returns an error of a class, whose text does not name the class.
func errorf(class error, format string, args ...any) error {
	return classified{fmt.Errorf(format, args...), class}
}

func fieldErrorf(field, format string, args ...any) error {
	return &iam.FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}
