package rows

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

type hub struct {
	rows, rejects int
	position      []byte
}

func (*hub) Propose(_ context.Context, _ sdk.Dataset, s *arrow.Schema) (sdk.Layout, error) {
	return sdk.Layout{Schema: s}, nil
}

func (h *hub) Emit(_ context.Context, b sdk.SourceBatch) error {
	if b.Record != nil {
		h.rows += int(b.Record.NumRows())
	}
	h.rejects, h.position = h.rejects+len(b.Rejects), b.Positions[0].Value
	return nil
}

func read[P any](t *testing.T, poll func(context.Context, P, Emit[P]) error) (*hub, error) {
	t.Helper()
	h := &hub{}
	return h, Read(t.Context(), &sdk.Env{Bounded: true, Log: hclog.NewNullLogger()}, format.Config{}, sdk.Split{ID: "s"}, h, poll)
}

func TestAPollThatFailsAfterEachRecordStillAdvances(t *testing.T) {
	outage := errors.New("outage")
	h, err := read(t, func(_ context.Context, from int, emit Emit[int]) error {
		if records := []any{map[string]int{"id": 1}, []byte("broken"), []byte(`{"id":3}`)}; from < len(records) {
			return errors.Join(emit(records[from], from+1), outage)
		}
		return outage
	})
	var at int
	if !errors.Is(err, outage) || DecodePosition(h.position, &at) != nil || at != 3 || h.rows != 2 || h.rejects != 1 {
		t.Errorf("%+v at %d, %v", h, at, err)
	}
}

func TestAPositionThatJSONWouldForgetIsRefused(t *testing.T) {
	type page struct{ offset int }
	type position struct {
		At   time.Time
		Page page
	}
	h, err := read(t, func(_ context.Context, from position, emit Emit[position]) error {
		return emit([]byte(`{"id":1}`), position{Page: page{from.Page.offset + 1}})
	})
	if !sdk.IsFatal(err) || !strings.Contains(err.Error(), "Page.offset") || h.rows > 0 {
		t.Errorf("%+v, %v", h, err)
	}
}
