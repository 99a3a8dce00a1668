package samefile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPathIsKnownByItsFileOrItsNearestFolder(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	link := filepath.Join(other, "link")
	if err := os.Symlink(dir, link); err != nil {
		t.Fatal(err)
	}
	seen := Look([]string{dir, link, other, filepath.Join(dir, "not", "yet")})
	if !seen[0].Exists || seen[1] != seen[0] || seen[2] == seen[0] || seen[3] != (Sight{ID: seen[0].ID}) {
		t.Errorf("%+v", seen)
	}
}
