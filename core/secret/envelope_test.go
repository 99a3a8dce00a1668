package secret

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

func newVersion(t testing.TB, ref Ref) Version {
	t.Helper()
	master, err := Load("0123456789abcdef", "")
	if err != nil {
		t.Fatal(err)
	}
	v, err := master.Version(ref, master.NewVersion())
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func open(v Version, sealed []byte) (string, error) {
	e, err := Parse(sealed)
	if err != nil {
		return "", err
	} else if e.Ref != v.ref {
		return "", errors.New("of another version")
	}
	data, err := v.Open(e)
	return string(data), err
}

func TestRewrappingChangesOnlyTheHead(t *testing.T) {
	old, next := newVersion(t, Ref{"default", 1}), newVersion(t, Ref{"other", 300})
	sealed, _ := old.Seal([]byte("hunter22"))
	e, err := Parse(sealed)
	if err != nil || bytes.Contains(sealed, []byte("hunter22")) {
		t.Fatalf("sealed as %q, %v", sealed, err)
	}
	head, err := old.Rewrap(e, next)
	if err != nil {
		t.Fatal(err)
	}
	rewrapped := slices.Concat(head, sealed[len(e.Head):])
	if data, err := open(next, rewrapped); data != "hunter22" {
		t.Errorf("opened %q, %v", data, err)
	}
	if _, err := open(Version{next.ref, old.key, nil}, rewrapped); err == nil {
		t.Error("the old version still opens it")
	}
	second, _ := old.Seal([]byte("hunter22"))
	if _, err := open(old, slices.Concat(e.Head, second[len(e.Head):])); err == nil {
		t.Error("two values share a data key")
	}
	for i := range sealed {
		damaged := slices.Clone(sealed)
		damaged[i] ^= 1
		for _, value := range [][]byte{damaged, sealed[:i]} {
			if _, err := open(old, value); err == nil {
				t.Fatalf("damage at byte %d goes unseen", i)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	v := newVersion(f, Ref{"default", 1})
	sealed, _ := v.Seal([]byte("hunter22"))
	f.Add(sealed)
	f.Fuzz(func(t *testing.T, value []byte) {
		if data, err := open(v, value); err == nil && data != "hunter22" {
			t.Errorf("opened %q", data)
		}
	})
}
