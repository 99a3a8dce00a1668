package replica

import (
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/key"
)

func TestSharesAgreeWithOwners(t *testing.T) {
	table := columns.Table{Schema: iceberg.NewSchema(0, iceberg.NestedField{ID: 7, Name: "id", Type: iceberg.PrimitiveTypes.Int64})}
	for count := 1; count <= key.Groups; count++ {
		for index := range count {
			share, err := ShareOf(sdk.Task{Index: index, Count: count}, table, []string{"id"})
			if err != nil || !share.covers("/data/f"+share.Tag()+".parquet") {
				t.Fatalf("writer %d of %d does not know its own file: %v", index, count, err)
			}
			for b := range 256 {
				if encoded := []byte{byte(b)}; share.has(encoded) != (key.Owner(encoded, count) == index) {
					t.Fatalf("writer %d of %d differs from the hub over key %d", index, count, b)
				}
			}
		}
	}
}

func FuzzFileName(f *testing.F) {
	f.Add("/data/f.runnel1-k1_3-g0-64.parquet")
	f.Add("/data/f.runnel1-k1-g64-0.parquet")
	f.Fuzz(func(t *testing.T, location string) {
		if first, end := (Share{Key: "1_3"}).groupsOf(location); first < 0 || first >= end || end > key.Groups {
			t.Errorf("%q concerns the groups from %d to %d", location, first, end)
		}
	})
}
