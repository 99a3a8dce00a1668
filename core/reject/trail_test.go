package reject

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/runnelhq/runnel/core/checkpoint"
)

func TestATrailKnowsEachKeysLastWriteWhereItSaysSo(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		const limit = 2000
		var saved checkpoint.Trail
		written, decided := map[Key]int64{}, map[Key]int64{}
		epoch, place := uint64(1), int64(1)
		trail, err := OpenTrail(dir, saved, epoch, limit)
		must(err)
		t.Repeat(map[string]func(*rapid.T){
			"reject": func(*rapid.T) { trail.Rejected(place, place); place++ },
			"write": func(t *rapid.T) {
				for range rapid.IntRange(1, 40).Draw(t, "rows") {
					key := Key{rapid.ByteMax(50).Draw(t, "key")}
					if written[key] = place; trail.Active() {
						must(trail.Add(key, place))
					}
					place++
				}
			},
			"checkpoint": func(t *rapid.T) {
				state, stale, err := trail.Seal(rapid.IntRange(0, 9).Draw(t, "kept") > 0)
				if must(err); state != nil {
					saved = *state
				}
				for _, file := range stale {
					must(os.Remove(file))
				}
				size := int64(0)
				for _, f := range saved.Files {
					size += f.Bytes
				}
				if decided = maps.Clone(written); size > limit {
					t.Fatalf("%d bytes", size)
				}
			},
			"crash": func(*rapid.T) {
				epoch, written = epoch+1, maps.Clone(decided)
				trail, err = OpenTrail(dir, saved, epoch, limit)
				must(err)
			},
			"ask": func(t *rapid.T) {
				key, at := Key{rapid.ByteMax(50).Draw(t, "key")}, rapid.Int64Range(0, place).Draw(t, "at")
				newest := map[Key]int64{key: 0}
				if must(trail.Newest(newest, at)); trail.Covers(at) && (newest[key] > at) != (written[key] > at) {
					t.Fatalf("the key was written at %d, and the trail says %d", written[key], newest[key])
				}
			},
		})
	})
}

func TestADamagedTrailIsReported(t *testing.T) {
	dir := t.TempDir()
	trail, _ := OpenTrail(dir, checkpoint.Trail{}, 1, 1<<20)
	trail.Rejected(1, 1)
	_ = trail.Add(Key{1}, 2)
	saved, _, err := trail.Seal(true)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, saved.Files[0].Name)
	whole, _ := os.ReadFile(path)
	for at := range whole {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		for _, data := range [][]byte{whole[:at], flipped} {
			if err := os.WriteFile(path, data, 0o600); err != nil || trail.Newest(map[Key]int64{}, 0) == nil {
				t.Fatalf("damage at byte %d was not seen (%v)", at, err)
			}
		}
	}
}

func FuzzTrail(f *testing.F) {
	f.Add([]byte(trailMagic+"0123456789abcdef\x01\x00\x00\x00\x00\x00\x00\x00"), int64(len(trailMagic)+markBytes), uint32(0))
	f.Fuzz(func(t *testing.T, data []byte, size int64, sum uint32) {
		places := map[Key]int64{{}: 0}
		if _ = scanTrail(bytes.NewReader(data), checkpoint.TrailFile{Bytes: size, Sum: sum}, places); len(places) != 1 {
			t.Fatalf("keys that nobody asked for: %v", places)
		}
	})
}
