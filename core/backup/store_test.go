package backup

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/runnelhq/runnel/internal/blob"
)

func newStore(t *testing.T) Store { return Store{blob.Folder(t.TempDir()), keyOf(t, "ours")} }

func wantInFolder(t *testing.T, s Store, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(s.Objects.String())
	must(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

// filling is a disk that is full after some bytes.
type filling struct{ blob.Store }

func (f filling) Put(ctx context.Context, key string, r io.Reader) error {
	return f.Store.Put(ctx, key, io.MultiReader(io.LimitReader(r, 100<<10), iotest.ErrReader(syscall.ENOSPC)))
}

func TestOnlyAWholeBackupAppears(t *testing.T) {
	s := newStore(t)
	if _, err := (Store{filling{s.Objects}, s.Master}).Put(t.Context(), someID, fill(someFiles())); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a full disk gives %v", err)
	}
	if _, err := s.Put(t.Context(), someID, func(*Writer) error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("a failed capture gives %v", err)
	}
	wantInFolder(t, s)
	size, err := s.Put(t.Context(), someID, func(w *Writer) error {
		err := fill(someFiles())(w)
		if all, _ := s.List(t.Context()); len(all) > 0 {
			t.Errorf("%v is listed before it is stored", all)
		}
		return err
	})
	must(t, err)
	if all, _ := s.List(t.Context()); len(all) != 1 || all[0].ID != someID || all[0].Bytes != size {
		t.Errorf("the list is %v, want one backup of %d bytes", all, size)
	}
}

func TestRetentionTakesOnlyOurOldBackups(t *testing.T) {
	s := newStore(t)
	id := func(day int, tag string) string { return NewID(time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC), tag) }
	kept := []string{
		id(1, "theirs") + suffix, id(9, "theirs") + suffix, id(1, "ours"), id(1, "ours") + suffix + ".copy", "2026.txt",
		id(3, "ours") + suffix, id(5, "ours") + suffix, id(6, "ours") + suffix,
	}
	for _, key := range append(slices.Clone(kept), id(2, "ours")+suffix, id(4, "ours")+suffix, "2025/"+id(1, "ours")+suffix) {
		must(t, s.Objects.Put(t.Context(), key, strings.NewReader("x")))
	}
	must(t, s.Prune(t.Context(), "ours", 2, id(3, "ours")))
	wantInFolder(t, s, append(kept, "2025")...)
}
