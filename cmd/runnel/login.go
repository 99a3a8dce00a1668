package main

import (
	"context"
	"os"

	"github.com/spf13/pflag"
)

// chooseServer settles whether a command goes to a server: a --data-dir that was typed beats a server that was not.
func (h *hub) chooseServer(flags *pflag.FlagSet) {
	if flags.Changed("data-dir") && !flags.Changed("server") {
		h.server = ""
	}
}

// authorization gives the header that signs in to the server.
func (h *hub) authorization(context.Context) (string, error) {
	return "Bearer " + os.Getenv("RUNNEL_TOKEN"), nil
}
