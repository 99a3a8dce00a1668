package joblog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, s *Store) *Writer {
	w, err := s.Create("job")
	must(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

func read(t *testing.T, s *Store) []string {
	lines, _, err := s.Read("job", 0, 0)
	must(t, err)
	return lines
}

func TestLines(t *testing.T) {
	s := Open(t.TempDir())
	w := create(t, s)
	log := w.Logger(hclog.Info)
	log.Debug("hidden")
	log.Info("wrote rows", "rows", 5, "table", "a b")
	log.Named("kafka").With("split", 1).Error("one\ntwo\x1b[0m", "error", errors.New("x\ny"))
	_, _ = fmt.Fprint(w, `{"a":`)
	_, _ = fmt.Fprint(w, "1}\nunended")
	must(t, w.Close())
	log.Info("late")
	got := regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d `).ReplaceAllString(strings.Join(read(t, s), "\n"), "T ")
	want := `T INFO  wrote rows rows=5 table="a b"
T ERROR kafka: one\ntwo\x1b[0m split=1 error="x\ny"
{"a":1}
unended`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func FuzzAnyTextIsOneLine(f *testing.F) {
	f.Add("a\r\nb\u2028\xff'")
	f.Add(strings.Repeat("é", maxLine))
	f.Fuzz(func(t *testing.T, text string) {
		line, ended := strings.CutSuffix(string(appendLine(nil, text)), "\n")
		if !ended || !utf8.ValidString(line) || strings.ContainsFunc(line, unfit) || len(line) > 5*maxLine {
			t.Errorf("%q became %q", text, line)
		}
	})
}

func TestOffsetsOutliveRestartsTornLinesAndDrops(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	job := folder(filepath.Join(dir, "job"))
	var total int64
	for range 12 {
		s := Open(dir)
		w := create(t, s)
		var text []byte
		for range random.IntN(8000) + 1 {
			text = fmt.Appendf(text, "%d %s\n", total, strings.Repeat("x", random.IntN(800)))
			total++
		}
		_, _ = w.Write(text)
		must(t, w.Close())
		firsts, err := job.segments()
		must(t, err)
		if len(firsts) > keepSegments {
			t.Fatalf("%d segments", len(firsts))
		}
		f, err := os.OpenFile(job.path(firsts[len(firsts)-1]), os.O_APPEND|os.O_WRONLY, 0)
		must(t, err)
		_, _ = f.WriteString("torn")
		must(t, f.Close())

		for _, from := range []int64{0, random.Int64N(total), total - 1, total, total + 5} {
			lines, next, err := s.Read("job", from, 2000)
			must(t, err)
			first := max(from, firsts[0])
			if next != max(first, min(first+2000, total)) || next-int64(len(lines)) != first {
				t.Fatalf("from %d of %d..%d: %d lines, next %d", from, firsts[0], total, len(lines), next)
			}
			for i, line := range lines {
				if !strings.HasPrefix(line, fmt.Sprint(first+int64(i), " ")) {
					t.Fatalf("line %d is %.20q", first+int64(i), line)
				}
			}
		}
	}
	if strings.HasPrefix(read(t, Open(dir))[0], "0 ") {
		t.Error("nothing was dropped")
	}
}

func TestFollowSendsEachLineOnceAndEndsWithTheWriter(t *testing.T) {
	s := Open(t.TempDir())
	w := create(t, s)
	ctx, cancel := context.WithCancel(t.Context())
	_, _ = fmt.Fprintln(w, 0)
	if err := s.Follow(ctx, "job", 0, func(int64, string) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Follow: %v", err)
	}
	seen := make(chan struct{}, 1)
	go func() {
		for i := 1; i < 500; i++ {
			_, _ = fmt.Fprintln(w, i)
			<-seen
		}
		w.Close()
	}()
	next := int64(1)
	must(t, s.Follow(t.Context(), "job", next, func(offset int64, line string) error {
		if offset != next || line != fmt.Sprint(next) {
			return fmt.Errorf("got %q at %d, want %d", line, offset, next)
		}
		next++
		seen <- struct{}{}
		return nil
	}))
	if next != 500 {
		t.Errorf("it ended at %d", next)
	}
}

func TestAFailingDiskFailsNobody(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	must(t, os.WriteFile(dir, nil, 0o600))
	s := Open(dir)
	w := create(t, s)
	_, err := w.Write([]byte("a\nb\n"))
	must(t, err)
	must(t, os.Remove(dir))
	_, _ = w.Write([]byte("c\n"))
	if lines := read(t, s); len(lines) != 2 || !strings.Contains(lines[0], "could not be written count=2") || lines[1] != "c" {
		t.Errorf("got %q", lines)
	}
}

func TestSweepSparesOpenLogs(t *testing.T) {
	s := Open(t.TempDir())
	w := create(t, s)
	_, _ = w.Write([]byte("a\n"))
	must(t, s.Sweep(func(string) bool { return false }))
	must(t, w.Close())
	must(t, s.Sweep(func(id string) bool { return id == "job" }))
	if !slices.Equal(read(t, s), []string{"a"}) {
		t.Error("the log is gone")
	}
	must(t, s.Sweep(func(string) bool { return false }))
	if len(read(t, s)) > 0 {
		t.Error("the log is still there")
	}
}

func TestAnIDIsNoPath(t *testing.T) {
	for _, id := range []string{"", "..", "../x", "a/b"} {
		if _, _, err := Open(t.TempDir()).Read(id, 0, 0); err == nil {
			t.Errorf("%q was taken", id)
		}
	}
}
