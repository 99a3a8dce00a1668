package testbed

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Checkout returns the root of the module, for a test that builds or inspects
// code which it does not import. It lists the source folders on the way: go test
// notes what a test opens, and would otherwise repeat a cached result after
// that code has changed.
func Checkout(t testing.TB) string {
	t.Helper()
	root, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
		if root == filepath.Dir(root) {
			t.Fatal("the test runs outside the module")
		}
		root = filepath.Dir(root)
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return root
}
