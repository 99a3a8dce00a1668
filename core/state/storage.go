package state

import "errors"

// Storage says where the cluster keeps its files.
type Storage struct{}

// StorageCommand is one change to that.
type StorageCommand struct{}

func (*State) applyStorage(*StorageCommand) error { return errors.New("an empty command") }
