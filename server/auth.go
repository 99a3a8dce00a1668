package server

import (
	"net/http"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
)

// authenticate says who sent a request.
func (a api) authenticate(*http.Request) (iam.Principal, error) {
	return iam.Principal{}, service.ErrUnauthorized
}
