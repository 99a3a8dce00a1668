package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/state"
)

// hub has flows whose files hold their own names. step runs whenever a file is opened.
type hub struct {
	state  *state.State
	stored map[string]bool
	step   func()
	fault  map[string]error
}

func newHub(flows int) *hub {
	h := &hub{state: state.New(), stored: map[string]bool{}, step: func() {}}
	for i := range flows {
		f := &state.Flow{ID: fmt.Sprint(i)}
		h.state.Flows[f.ID] = f
		for range 5 {
			h.add(f)
		}
	}
	return h
}

func (h *hub) add(f *state.Flow) {
	f.LastSegment++
	name := fmt.Sprint(f.ID, "-", f.LastSegment)
	f.Rejects, h.stored[name] = append(f.Rejects, checkpoint.Segment{Name: name}), true
}

func (h *hub) replace(f *state.Flow, i int) {
	delete(h.stored, f.Rejects[i].Name)
	f.Rejects = slices.Delete(f.Rejects, i, i+1)
	h.add(f)
}

func (h *hub) capture(t *testing.T) (s *state.State, files map[string]string, lost []string, err error) {
	source := Source{
		View: func(read func(*state.State)) { read(h.state) },
		Files: func(f *state.Flow) (all []File) {
			for _, segment := range f.Rejects {
				all = append(all, File{Name: segment.Name})
			}
			return all
		},
		Open: func(_ context.Context, f File) (io.ReadCloser, error) {
			if h.step(); h.fault[f.Name] != nil {
				return io.NopCloser(iotest.ErrReader(h.fault[f.Name])), nil
			} else if !h.stored[f.Name] {
				return nil, fs.ErrNotExist
			}
			return io.NopCloser(strings.NewReader(f.Name)), nil
		},
	}
	data := archive(t, func(w *Writer) error {
		lost, err = Capture(t.Context(), source, w)
		return nil
	})
	if err == nil {
		s, files, err = readAll(t, bytes.NewReader(data))
	}
	return s, files, lost, err
}

// Some flow always replaces a file between a snapshot and its last file, so no single snapshot would do.
func TestBusyFlowsAreCapturedWithAllTheirFiles(t *testing.T) {
	for seed := range uint64(20) {
		random, h := rand.New(rand.NewPCG(seed, 0)), newHub(30)
		h.step = func() {
			for range 5 {
				h.replace(h.state.Flows[fmt.Sprint(random.IntN(30))], random.IntN(5))
			}
			if random.IntN(300) == 0 {
				h.state.Flows[fmt.Sprint(random.IntN(30))].Revision++
				h.state.LastStart++
			}
		}
		s, files, lost, err := h.capture(t)
		if err != nil || len(lost) > 0 || len(s.Flows) != 30 {
			t.Fatalf("seed %d: %v, with %q lost", seed, err, lost)
		}
		var edits uint64
		for _, f := range s.Flows {
			edits += f.Revision
			for _, segment := range f.Rejects {
				if files[segment.Name] != segment.Name {
					t.Fatalf("seed %d: the backup lacks %s", seed, segment.Name)
				}
			}
		}
		if edits != uint64(s.LastStart) {
			t.Fatalf("seed %d: the flows have %d edits, and the rest of the state knows of %d", seed, edits, s.LastStart)
		}
	}
}

func TestALostFileIsReportedAndAnUnreadableOneFailsTheBackup(t *testing.T) {
	h := newHub(2)
	delete(h.stored, "1-3")
	if _, files, lost, err := h.capture(t); err != nil || !slices.Equal(lost, []string{"1-3"}) || len(files) != 9 {
		t.Errorf("got %v, with %q lost and %q kept", err, lost, files)
	}
	h.fault = map[string]error{"0-2": errors.New("node b is down")}
	if _, _, _, err := h.capture(t); err == nil || !strings.Contains(err.Error(), "flow 0: node b is down") {
		t.Errorf("got %v", err)
	}
}
