package file

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/sdk"
)

var (
	jsonNames    = []string{"json", "jsonl", "ndjson"}
	laterFormats = []string{"csv", "tsv", "parquet", "avro", "orc", "protobuf", "regex", "split"}
	compressions = []string{"gz", "gzip", "zst", "zstd", "bz2", "snappy", "sz", "lz4", "xz", "zip"}
)

const (
	narrowPath = "narrow path to a pattern such as **/*.json"
	decompress = "compressed, and reading compressed files is not built yet: decompress it, or " + narrowPath
	convert    = ", and reading that format is not built yet: convert it to JSON lines, or " + narrowPath
)

// signatures start the files that are not UTF-8 text, whatever their names.
var signatures = []struct{ magic, is string }{
	{"\x1f\x8b", "gzip-" + decompress},
	{"\x28\xb5\x2f\xfd", "zstd-" + decompress},
	{"BZh", "bzip2-" + decompress},
	{"\xff\x06\x00\x00sNaPpY", "snappy-" + decompress},
	{"\x04\x22\x4d\x18", "lz4-" + decompress},
	{"\xfd7zXZ\x00", "xz-" + decompress},
	{"PK\x03\x04", "zip-" + decompress},
	{"PAR1", "Parquet" + convert},
	{"Obj\x01", "Avro" + convert},
	{"ORC", "ORC" + convert},
	{"\xff\xfe\x00\x00", "UTF-32 text: save it as UTF-8"},
	{"\x00\x00\xfe\xff", "UTF-32 text: save it as UTF-8"},
	{"\xff\xfe", "UTF-16 text: save it as UTF-8"},
	{"\xfe\xff", "UTF-16 text: save it as UTF-8"},
	{"{\x00", "UTF-16 text: save it as UTF-8"},
	{"\x00{", "UTF-16 text: save it as UTF-8"},
}

func extension(name string) string { return strings.ToLower(strings.TrimPrefix(path.Ext(name), ".")) }

// checkFormat validates the format setting.
func checkFormat(setting string) error {
	switch name := strings.ToLower(setting); {
	case name == "" || slices.Contains(jsonNames, name):
		return nil
	case slices.Contains(laterFormats, name):
		return fmt.Errorf("the %s format is not built yet: only json is, with one object a line", name)
	}
	return fmt.Errorf("unknown format %q: use json, for one object a line", setting)
}

// checkName refuses a file whose name says that it cannot be read.
func checkName(name, formatSetting string) error {
	switch ext := extension(name); {
	case slices.Contains(compressions, ext):
		return sdk.Fatalf("%q is %s", name, decompress)
	case formatSetting != "" || slices.Contains(jsonNames, ext):
		return nil
	case slices.Contains(laterFormats, ext):
		return sdk.Fatalf("%q is %s%s", name, strings.ToUpper(ext), convert)
	}
	return sdk.Fatalf("the name of %q does not tell its format: set format: json if it holds JSON lines, or %s", name, narrowPath)
}

// checkContent refuses a file whose first bytes say that it cannot be read.
func checkContent(name string, head []byte) error {
	for _, s := range signatures {
		if bytes.HasPrefix(head, []byte(s.magic)) {
			return sdk.Fatalf("%q is %s", name, s.is)
		}
	}
	return nil
}
