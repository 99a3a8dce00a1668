package testbed

import (
	_ "embed"
	"encoding/json"
	"strings"
	"testing"
)

//go:embed read_iceberg.py
var readIceberg string

// A Row maps column names to values. Integers and floats are json.Number, so
// no digit is lost. Decimals are text such as "0.10", dates and times ISO-8601
// text, and binary values base64. Structs are maps, and lists are slices.
type Row = map[string]any

// A Table is an Iceberg table as PyIceberg sees it.
type Table struct {
	Rows       []Row
	Schema     []Column
	Partitions []string // such as "day(at)" and "identity(region)"
	Properties map[string]string
	Snapshots  []Snapshot // oldest first
	Files      []File     // the data files of the current snapshot
}

// A Column is a top-level field. Its Type reads like "long", "decimal(22, 2)"
// or "struct<a: long, b: list<string>>".
type Column struct {
	Name     string
	Type     string
	Required bool
}

// A Snapshot is one commit.
type Snapshot struct {
	ID      int64
	Summary map[string]string // "operation" included
}

// A File is a data file.
type File struct {
	Path      string
	Rows      int64
	Bytes     int64
	Partition []any
}

// Types returns the type of each column by its name.
func (t *Table) Types() map[string]string {
	types := make(map[string]string, len(t.Schema))
	for _, column := range t.Schema {
		types[column.Name] = column.Type
	}
	return types
}

// ReadIceberg reads a whole table, named "namespace.table", with PyIceberg.
func ReadIceberg(t testing.TB, catalog Catalog, table string) *Table {
	t.Helper()
	return ReadIcebergTables(t, catalog, table)[0]
}

// ReadIcebergTables reads several tables for the price of one start of Python.
func ReadIcebergTables(t testing.TB, catalog Catalog, names ...string) []*Table {
	t.Helper()
	properties, err := json.Marshal(catalog.PyIceberg)
	if err != nil {
		t.Fatal(err)
	}
	out := Python(t, readIceberg, append([]string{catalog.Name, string(properties)}, names...)...)
	decoder := json.NewDecoder(strings.NewReader(out))
	decoder.UseNumber()
	var tables []*Table
	if err := decoder.Decode(&tables); err != nil {
		t.Fatalf("decode PyIceberg's answer: %v", err)
	}
	return tables
}
