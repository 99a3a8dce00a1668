package console

import (
	"context"
	"testing"

	"github.com/runnelhq/runnel/conformance"
)

func TestConformance(t *testing.T) {
	report := conformance.Test(t, conformance.Suite{
		Binary: conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-console"),
		Sink:   &conformance.Sink{Setup: func(context.Context, conformance.Dataset) (conformance.Settings, error) { return nil, nil }},
	})
	for _, name := range report.With(conformance.NotChecked) {
		if name != "sink/secrets" {
			t.Errorf("%s was not checked", name)
		}
	}
}
