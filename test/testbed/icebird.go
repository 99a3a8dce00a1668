package testbed

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

//go:embed read_icebird.mjs
var readIcebird string

// ReadWithIcebird reads a local table, given its metadata file, with npm's icebird.
// Unlike PyIceberg it applies equality deletes, but only those of long or string
// keys in a table without partitions.
func ReadWithIcebird(t testing.TB, metadataFile string) *Table {
	t.Helper()
	dir := filepath.Join(Home(), "npm")
	if _, err := os.Stat(filepath.Join(dir, "node_modules", "icebird")); err != nil {
		missing(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, Tool(t, "node"), "--input-type=module", "--eval", readIcebird, metadataFile)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, Env(), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("icebird: %v\n%s", err, &stderr)
	}
	decoder, table := json.NewDecoder(&stdout), &Table{}
	decoder.UseNumber()
	if err := decoder.Decode(&table.Rows); err != nil {
		t.Fatalf("decode icebird's answer: %v", err)
	}
	return table
}
