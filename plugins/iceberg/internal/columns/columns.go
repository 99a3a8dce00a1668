// Package columns translates between the hub's Arrow schemas and a table's
// Iceberg schema, and works out how the table must change to take new fields.
package columns

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/apache/iceberg-go"
)

// sourceNamePrefix starts the table property that holds, in quotes, the name by
// which the hub knows a renamed field. The field's full name in the table ends
// the key: ids would not do, since a catalog assigns them anew to a new table.
const sourceNamePrefix = "runnel.source-name."

// Table is a table's schema, with the properties that record renamed fields.
type Table struct {
	Schema     *iceberg.Schema
	Properties iceberg.Properties
}

// SourceName returns the name by which the hub knows the field name, whose
// parents' names, each followed by a dot, make up prefix.
func (t Table) SourceName(prefix, name string) string {
	if source, err := strconv.Unquote(t.Properties[sourceNamePrefix+prefix+name]); err == nil {
		return source
	}
	return name
}

// Find follows the hub's names down through structs.
func (t Table) Find(path []string) (found iceberg.NestedField, ok bool) {
	fields, prefix := t.Schema.Fields(), ""
	for _, name := range path {
		i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return t.SourceName(prefix, f.Name) == name })
		if i < 0 {
			return found, false
		}
		found, prefix = fields[i], prefix+fields[i].Name+"."
		fields = structFields(found.Type)
	}
	return found, len(path) > 0
}

// Path is the reverse of Find. It is nil for a field that no chain of structs leads to.
func (t Table) Path(id int) []string { return t.path(t.Schema.Fields(), "", id) }

func (t Table) path(fields []iceberg.NestedField, prefix string, id int) []string {
	for _, f := range fields {
		if below := t.path(structFields(f.Type), prefix+f.Name+".", id); below != nil || f.ID == id {
			return append([]string{t.SourceName(prefix, f.Name)}, below...)
		}
	}
	return nil
}

func structFields(t iceberg.Type) []iceberg.NestedField {
	if s, ok := t.(*iceberg.StructType); ok {
		return s.FieldList
	}
	return nil
}

// PlainName spells a name in letters, digits and "_", as Avro demands and as
// Iceberg's other writers spell it in their files.
func PlainName(name string) string {
	var b strings.Builder
	for i, r := range utf16.Encode([]rune(name)) {
		digit := '0' <= r && r <= '9'
		switch {
		case digit && i == 0:
			fmt.Fprintf(&b, "_%c", r)
		case digit, r == '_', 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z':
			b.WriteByte(byte(r))
		default:
			fmt.Fprintf(&b, "_x%X", r)
		}
	}
	if name == "" {
		return "_"
	}
	return b.String()
}

// Unique appends "_" to name until it is not taken.
func Unique(name string, taken func(string) bool) string {
	for taken(name) {
		name += "_"
	}
	return name
}
