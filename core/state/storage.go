package state

import (
	"cmp"
	"errors"
)

// Location is a folder, or a prefix in S3 that a registered connection leads to.
type Location struct {
	ConnectionID string `json:"connectionId,omitempty"`
	S3Prefix     string `json:"s3Prefix,omitempty"`
	Path         string `json:"path,omitempty"`
}

func (l Location) String() string { return cmp.Or(l.Path, l.S3Prefix) }

// Storage says where the cluster keeps its files.
type Storage struct{}

// StorageCommand is one change to that.
type StorageCommand struct{}

func (*State) applyStorage(*StorageCommand) error { return errors.New("an empty command") }
