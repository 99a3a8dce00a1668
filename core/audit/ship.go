package audit

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/runnelhq/runnel/internal/blob"
)

// Prefix starts the keys of audit files, in a data directory and in a shared store.
//
// A store has a day's file as audit/NODE/DAY/FILE/N, in pieces, so that only the last is
// sent again. FILE is a hash of its first event, as a file may be moved away and begun anew.
const Prefix = "audit/"

const pieceBytes = 256 << 10

// Expired reports whether a shipped piece is older than events are kept.
func Expired(key string, now time.Time) bool {
	parts := strings.Split(key, "/")
	return len(parts) == 5 && expired(parts[2], now)
}

// Shipper sends one node's files to one store. The zero value first finds out what that lacks.
type Shipper struct {
	// sent holds the size of each piece that the store has, and seen each day's file as it was then.
	sent map[string]int64
	seen map[string]fs.FileInfo
}

// Ship sends what is new. Calls must not overlap.
func (s *Shipper) Ship(ctx context.Context, l *Log, node string, to blob.Store) error {
	prefix := Prefix + url.PathEscape(node) + "/"
	if s.sent == nil {
		sent, err := blob.Sizes(ctx, to, prefix)
		if err != nil {
			return err
		}
		s.sent, s.seen = sent, map[string]fs.FileInfo{}
	}
	days, err := l.folder.days()
	for i := 0; i < len(days) && err == nil; i++ {
		err = s.shipDay(ctx, l.folder, days[i], to, prefix)
	}
	return err
}

func (s *Shipper) shipDay(ctx context.Context, from folder, day string, to blob.Store, prefix string) error {
	f, err := os.Open(from.path(day))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if before := s.seen[day]; err != nil || before != nil && before.Size() == info.Size() && before.ModTime().Equal(info.ModTime()) {
		return err
	}
	start, hash := bufio.NewReader(io.LimitReader(f, maxLine)), crc32.NewIEEE()
	for range 2 { // the header, and the first event
		line, err := start.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		_, _ = hash.Write(line)
	}
	for at := int64(0); at < info.Size(); at += pieceBytes {
		key, size := fmt.Sprintf("%s%s/%08x/%08d", prefix, day, hash.Sum32(), at/pieceBytes), min(pieceBytes, info.Size()-at)
		if s.sent[key] < size {
			if err := to.Put(ctx, key, io.NewSectionReader(f, at, size)); err != nil {
				return err
			}
			s.sent[key] = size
		}
	}
	s.seen[day] = info
	return nil
}

// shipped is one node's files, as the stores have them. Of each piece, it holds the longest copy.
type shipped struct {
	ctx    context.Context
	pieces map[string]piece
}

type piece struct {
	store blob.Store
	size  int64
}

// listShipped returns the nodes' files by node, without those of the nodes that skip has.
func listShipped(ctx context.Context, stores []blob.Store, skip map[string]bool) (nodes map[string]shipped, err error) {
	nodes = map[string]shipped{}
	for _, store := range stores {
		err = errors.Join(err, store.List(ctx, Prefix, func(o blob.Object) error {
			parts := strings.Split(o.Key, "/")
			node, _ := url.PathUnescape(parts[1])
			if len(parts) != 5 || skip[node] {
				return nil
			} else if nodes[node].pieces == nil {
				nodes[node] = shipped{ctx, map[string]piece{}}
			}
			if o.Size > nodes[node].pieces[o.Key].size {
				nodes[node].pieces[o.Key] = piece{store, o.Size}
			}
			return nil
		}))
	}
	return nodes, err
}

func dayOfKey(key string) string { return strings.Split(key, "/")[2] }

func (s shipped) days() (days []string, _ error) {
	for key := range s.pieces {
		days = append(days, dayOfKey(key))
	}
	slices.Sort(days)
	return slices.Compact(days), nil
}

func (s shipped) scan(day string, each func(Event)) error {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(s.pieces)), func(key string) bool { return dayOfKey(key) != day })
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		var err error
		for i := 0; i < len(keys) && err == nil; i++ {
			var data []byte
			if data, err = blob.ReadAll(s.ctx, s.pieces[keys[i]].store, keys[i]); err != nil {
				break
			} else if i+1 < len(keys) && path.Dir(keys[i+1]) != path.Dir(keys[i]) {
				data = append(data, '\n')
			}
			_, err = w.Write(data)
		}
		w.CloseWithError(err)
	}()
	return scan(r, Prefix+day, each)
}
