package selection

import (
	"fmt"
	"testing"

	"github.com/runnelhq/runnel/sdk"
)

func TestOnlyTheLastTablesAreRemembered(t *testing.T) {
	var list []sdk.Dataset
	for i := range 1500 {
		d := sdk.Dataset{Name: fmt.Sprint(i)}
		list = Remember(Remember(list, d), d)
	}
	if len(list) != 1000 || list[0].Name != "500" || list[999].Name != "1499" {
		t.Errorf("got %d tables, from %s to %s", len(list), list[0], list[len(list)-1])
	}
}
