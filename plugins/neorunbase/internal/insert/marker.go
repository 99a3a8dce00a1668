package insert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/runnelhq/runnel/plugins/internal/marker"
	"github.com/runnelhq/runnel/plugins/neorunbase/internal/server"
	"github.com/runnelhq/runnel/sdk"
)

// errMoved is an outage: the hub's next try reads the marker anew.
var errMoved = errors.New("another process has moved the flow's marker")

var markerForm = marker.Form{Layout: "%d:%d:%d", Cure: "restore the row"}

// MarkerRow is where one sink keeps its marker. The marker is text, VERSION:GENERATION:N,
// since no integer type holds 64 bits without a sign.
type MarkerRow struct {
	Table server.Name
	Key   string
}

func markerText(m sdk.Marker) string { return server.Literal(markerForm.Text(m)) }

// Read returns the marker, and changes nothing. A table that cannot be read holds
// none here; [Begin] says why.
func (r MarkerRow) Read(ctx context.Context, s *server.Session) (sdk.Marker, error) {
	m, _, err := r.read(ctx, s)
	if server.Fault(err) != nil {
		err = nil
	}
	return m, err
}

func (r MarkerRow) read(ctx context.Context, s *server.Session) (m sdk.Marker, found bool, err error) {
	cell, err := server.Cell(ctx, s, "SELECT last_checkpoint FROM "+r.Table.SQL()+" WHERE marker_key = "+server.Literal(r.Key))
	if cell == nil || err != nil {
		return m, false, err
	}
	var text string
	if json.Unmarshal(cell, &text) != nil {
		text = string(cell) // for the error to show
	}
	m, err = markerForm.Parse(fmt.Sprintf("the row %s of table %s", r.Key, r.Table), text)
	return m, true, err
}

// prepare returns the marker, once its table and row exist.
func (r MarkerRow) prepare(ctx context.Context, s *server.Session) (sdk.Marker, error) {
	m, found, err := r.read(ctx, s)
	if server.Fault(err) != nil {
		// NeorunBase's code for a missing table is not known, and another flow may be making it too.
		create := "CREATE TABLE " + r.Table.SQL() + " (marker_key TEXT PRIMARY KEY, last_checkpoint TEXT NOT NULL)"
		_, notMade := s.Exec(ctx, create)
		if m, found, err = r.read(ctx, s); sdk.IsFatal(err) {
			if notMade != nil && !sdk.IsFatal(server.Explain("", notMade)) {
				return m, server.Explain("create "+r.Table.String(), notMade)
			}
			return m, sdk.FieldErrorf("offsetsTable", "%w; the user must be able to read, insert into and update a table made by: %s",
				errors.Join(err, notMade), create)
		}
	}
	if found || err != nil {
		return m, err
	}
	_, err = s.Exec(ctx, fmt.Sprintf("INSERT INTO %s (marker_key, last_checkpoint) VALUES (%s, %s) ON CONFLICT (marker_key) DO NOTHING",
		r.Table.SQL(), server.Literal(r.Key), markerText(m)))
	return m, server.Explain("write to "+r.Table.String(), err)
}

// swap also locks the row, until the transaction ends.
func (r MarkerRow) swap(ctx context.Context, s *server.Session, from, to sdk.Marker) error {
	tag, err := s.Exec(ctx, fmt.Sprintf("UPDATE %s SET last_checkpoint = %s WHERE marker_key = %s AND last_checkpoint = %s",
		r.Table.SQL(), markerText(to), server.Literal(r.Key), markerText(from)))
	if err == nil && tag.RowsAffected() != 1 {
		return errMoved
	}
	return server.Explain("write to "+r.Table.String(), err)
}
