package storage

import (
	"cmp"
	"strings"

	"github.com/apache/iceberg-go/table"
)

// Join names a file or folder within a folder.
func Join(folder, name string) string { return strings.TrimRight(folder, "/") + "/" + name }

// DataFolder is where a table's new data files go.
func DataFolder(meta table.Metadata) string {
	return cmp.Or(meta.Properties()[table.WriteDataPathKey], Join(meta.Location(), "data"))
}

// MetadataFolder is where a table's new manifests and metadata files go.
func MetadataFolder(meta table.Metadata) string {
	return cmp.Or(meta.Properties()[table.WriteMetadataPathKey], Join(meta.Location(), "metadata"))
}
