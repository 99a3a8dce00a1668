package sdk

import (
	"errors"
	"fmt"
	"strings"

	"github.com/runnelhq/runnel/sdk/trust"
)

// An error is one of four classes. A plain one is taken for an outage: the hub
// restarts the run with back-off for as long as it lasts. One from [Fatalf]
// fails the flow, and a [FieldError] does so and points at the setting. What is
// wrong with one record is not an error but a [Reject].

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// Fatalf returns an error that needs a person. Name the cause and the fix.
func Fatalf(format string, args ...any) error {
	return fatalError{fmt.Errorf(format, args...)}
}

// ErrAhead marks a fatal error: the outside system has come further with this flow than the
// hub knows, as after a restore. The hub then offers its user the ways to go on.
var ErrAhead = errors.New("ahead of the hub")

type aheadError struct{ error }

func (aheadError) Is(target error) bool { return target == ErrAhead }

// Aheadf returns an [ErrAhead].
func Aheadf(format string, args ...any) error {
	return fatalError{aheadError{fmt.Errorf(format, args...)}}
}

// IsFatal reports whether retrying cannot cure err.
func IsFatal(err error) bool {
	_, fatal := errors.AsType[fatalError](err)
	_, field := errors.AsType[*FieldError](err)
	_, refused := errors.AsType[*Refusal](err)
	return fatal || field || refused || trust.Refused(err)
}

// FieldError is a wrong setting. Make one with [FieldErrorf].
type FieldError struct {
	// Path holds the setting's keys from the top of the config.
	Path []string
	Err  error
}

func (e *FieldError) Error() string { return strings.Join(e.Path, ".") + ": " + e.Err.Error() }

func (e *FieldError) Unwrap() error { return e.Err }
