// Package marker writes and reads the markers that sinks keep as text.
package marker

import (
	"fmt"

	"github.com/runnelhq/runnel/sdk"
)

const version = 1

// Form is how one sink spells its markers.
type Form struct {
	// Layout has a %d each for the version, the generation and the checkpoint.
	Layout string
	// Cure says what to do about a text that no release has written.
	Cure string
}

// Text is what a target stores.
func (f Form) Text(m sdk.Marker) string { return fmt.Sprintf(f.Layout, version, m.Generation, m.N) }

// Parse takes only what Text gives. Its errors are fatal, and begin with where, which names the text's place.
func (f Form) Parse(where, text string) (sdk.Marker, error) {
	var m sdk.Marker
	var found int
	// A later version may go on in any way.
	if _, err := fmt.Sscanf(text, f.Layout, &found, &m.Generation, &m.N); found > version {
		return sdk.Marker{}, sdk.Fatalf("%s has version %d, and this plugin reads up to %d: upgrade the plugin", where, found, version)
	} else if err != nil || f.Text(m) != text {
		return sdk.Marker{}, sdk.Fatalf("%s is %.60q, which is no marker: %s", where, text, f.Cure)
	}
	return m, nil
}
