package marker

import (
	"math"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/sdk"
)

func TestOnlyAMarkerOfThisVersionIsRead(t *testing.T) {
	form := Form{Layout: "%d:%d:%d", Cure: "restore it"}
	const stored = "1:2:18446744073709551615"
	want := sdk.Marker{Generation: 2, N: math.MaxUint64}
	if m, err := form.Parse("it", stored); err != nil || m != want || form.Text(want) != stored {
		t.Errorf("read %v with error %v, and wrote %q", m, err, form.Text(want))
	}
	const damaged = "no marker: restore it"
	for text, want := range map[string]string{
		"2:2:3": "it has version 2, and this plugin reads up to 1: upgrade the plugin", "10 of another form": "has version 10",
		"": damaged, "1:2": damaged, "0:2:3": damaged, "1:2:3:4": damaged, "1:2:3x": damaged, "1:02:3": damaged, "1:2:-3": damaged,
	} {
		if _, err := form.Parse("it", text); !sdk.IsFatal(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
