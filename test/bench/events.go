package main

import (
	"bufio"
	"crypto/md5"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

// eventsVersion is part of a cached file's name. Raise it when events change.
const eventsVersion = 2

// events is a file of JSON lines, and what a table made from it must hold.
type events struct {
	Path  string `json:"-"`
	Bytes int64
	contents
	// Latest holds each event_id's last event.
	Latest contents
}

// contents sums up rows in any order. check.py computes the same from a table.
type contents struct {
	Rows int
	// Checksum adds up the first four bytes of the MD5 of each row's values.
	Checksum uint64
}

// loadEvents returns the cached events, which it writes first if need be. With
// updates, every other event has the id of a random earlier one.
func loadEvents(dir string, rows int, seed uint64, updates bool) (events, error) {
	base := filepath.Join(dir, fmt.Sprintf("events-v%d-%d-seed%d-updates-%t", eventsVersion, rows, seed, updates))
	e := events{Path: base + ".jsonl"}
	// The summary is written last, so it vouches for the file.
	if summary, err := os.ReadFile(base + ".summary"); err == nil && json.Unmarshal(summary, &e) == nil {
		if info, err := os.Stat(e.Path); err == nil && info.Size() == e.Bytes {
			return e, nil
		}
	}
	fmt.Printf("writing %s\n", e.Path)
	e, err := writeEvents(e.Path, rows, seed, updates)
	if err != nil {
		return e, err
	}
	summary, err := json.Marshal(e)
	if err != nil {
		return e, err
	}
	return e, os.WriteFile(base+".summary", summary, 0o644)
}

var (
	actions   = []string{"view", "view", "view", "view", "click", "click", "search", "add_to_cart", "purchase"}
	sections  = []string{"books", "garden", "kitchen", "music", "outdoor", "shoes", "tools", "toys"}
	countries = []string{"US", "US", "US", "DE", "GB", "FR", "IN", "IN", "BR", "JP", "KR", "NG", "MX", "SE"}
	devices   = []string{"android", "android", "ios", "ios", "desktop", "tablet"}
)

// writeEvents writes a web shop's click stream. Its columns range from a few
// values to all different, since that decides what Parquet's encoding costs.
func writeEvents(path string, rows int, seed uint64, updates bool) (events, error) {
	e := events{Path: path, contents: contents{Rows: rows}}
	f, err := os.Create(path)
	if err != nil {
		return e, err
	}
	out := bufio.NewWriterSize(f, 1<<20)
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	now := int64(1_767_225_600_000)
	var line, row []byte
	var latest []uint32
	for i := range rows {
		id := len(latest)
		if updates && i%2 == 1 {
			id = random.IntN(id)
		} else {
			latest = append(latest, 0)
		}
		now += random.Int64N(20)
		cents := random.IntN(50_000)
		values := []any{
			id, now, random.IntN(500_000), random.Uint64(), pick(actions),
			pick(sections), random.IntN(5000), pick(countries), pick(devices), nil, random.IntN(3) > 0,
		}
		const amount = 9
		values[amount] = strconv.FormatFloat(float64(cents)/100, 'f', -1, 64)
		if cents%100 == 0 {
			values[amount] = strconv.Itoa(cents/100) + ".0"
		}
		line = fmt.Appendf(line[:0], `{"event_id":%d,"ts":%d,"user_id":%d,"session":"%016x","action":"%s",`+
			`"page":"/products/%s/%d","country":"%s","device":"%s","amount":%s,"signed_in":%t}`+"\n", values...)
		row = fmt.Appendf(row[:0], "%d|%d|%d|%016x|%s|/products/%s/%d|%s|%s|%s|%t", values...)
		sum := md5.Sum(row)
		latest[id] = binary.BigEndian.Uint32(sum[:])
		e.Checksum += uint64(latest[id])
		e.Bytes += int64(len(line))
		_, _ = out.Write(line) // Flush reports the error.
	}
	for _, sum := range latest {
		e.Latest = contents{e.Latest.Rows + 1, e.Latest.Checksum + uint64(sum)}
	}
	return e, errors.Join(out.Flush(), f.Sync(), f.Close())
}
