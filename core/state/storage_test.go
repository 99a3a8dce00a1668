package state

import (
	"errors"
	"reflect"
	"testing"
)

func TestStorageSwitchesOnceAndHoldsItsConnection(t *testing.T) {
	s := New()
	lake := &Store{ID: "1", Location: Location{ConnectionID: "lake", S3Prefix: "s3://b"}}
	switchTo := func(c SwitchStorage) Command { return Command{Storage: &StorageCommand{Switch: &c}} }
	drop := Command{DropResource: "connection:lake"}
	for i, step := range []struct {
		command Command
		refused bool
	}{
		{switchTo(SwitchStorage{To: lake, Connection: 1}), true},
		{Command{PutResource: &Resource{Kind: Connection, Name: "lake", Revision: 1}}, false},
		{switchTo(SwitchStorage{To: lake, Connection: 2}), true},
		{switchTo(SwitchStorage{To: lake, Connection: 1}), false},
		{switchTo(SwitchStorage{To: lake, Connection: 1}), false},
		{drop, true},
		{Command{Storage: &StorageCommand{Forget: "1"}}, false},
		{switchTo(SwitchStorage{}), true},
		{switchTo(SwitchStorage{Revision: 1, At: 5}), false},
		{switchTo(SwitchStorage{To: lake, Connection: 1}), true}, // a copy that comes late
		{drop, true},
		{Command{Storage: &StorageCommand{Forget: "1"}}, false},
		{drop, false},
	} {
		if err := s.Apply(step.command); errors.Is(err, ErrConflict) != step.refused {
			t.Fatalf("step %d: %v", i, err)
		}
		snapshot, _ := s.Snapshot()
		restored, err := Restore(snapshot)
		if err != nil || len(s.Storage.Stores()) > 0 && !reflect.DeepEqual(restored.Storage.Stores(), s.Storage.Stores()) {
			t.Fatalf("step %d: %+v became %+v, %v", i, s.Storage, restored.Storage, err)
		}
	}
}
