package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"github.com/runnelhq/runnel/sdk"
)

// ErrTooLarge says that a result does not fit one reply. No row of it has been passed on.
var ErrTooLarge = errors.New("the result is too large for one reply")

// RESTQuerier is a [Querier] that posts statements to a route.
type RESTQuerier struct {
	*REST
	To *url.URL
	// Field is where the request holds the statement.
	Field    string
	MaxReply int64

	checked bool
}

type result struct {
	Outcome
	Columns []json.RawMessage
	Rows    *[]json.RawMessage
}

// Query is [Querier.Query].
func (q *RESTQuerier) Query(ctx context.Context, sql string, header func([]Column) error, row func([][]byte) error) error {
	if !q.checked {
		q.checked = true
		if err := checkLiterals(ctx, q); err != nil {
			q.checked = false
			return err
		}
	}
	body, _ := json.Marshal(map[string]string{q.Field: sql}) // text always encodes
	reply, err := q.Post(ctx, q.To, body, q.MaxReply)
	if err != nil {
		return err
	} else if !reply.OK() {
		return fmt.Errorf("query by the route in queryPath: %w", reply.Err())
	} else if reply.Cut {
		return fmt.Errorf("%w of %d MiB", ErrTooLarge, q.MaxReply>>20)
	}
	var r result
	if json.Unmarshal(reply.Body, &r) != nil {
		return errShape
	} else if err := q.Failure(r.Outcome, reply, "queryPath"); err != nil {
		return err
	}
	return r.read(header, row)
}

var errShape = sdk.FieldErrorf("queryPath", `the route's reply is not like {"columns": ["id"], "rows": [[1]]}: name the route that runs SQL`)

func (r result) read(header func([]Column) error, row func([][]byte) error) error {
	if r.Rows == nil || len(r.Columns) == 0 && len(*r.Rows) > 0 {
		return errShape
	}
	columns := make([]Column, len(r.Columns))
	for i, text := range r.Columns {
		var described struct{ Name string }
		if json.Unmarshal(text, &described.Name) != nil && json.Unmarshal(text, &described) != nil || described.Name == "" {
			return errShape
		}
		columns[i].Name = described.Name
	}
	if len(columns) == 0 {
		return nil // a server may not describe an empty result
	} else if err := header(columns); err != nil {
		return err
	}
	var values []json.RawMessage
	cells := make([][]byte, len(columns))
	for _, text := range *r.Rows {
		if json.Unmarshal(text, &values) != nil || len(values) != len(columns) {
			return errShape
		}
		for i, value := range values {
			if cells[i] = value; string(value) == "null" {
				cells[i] = nil
			}
		}
		if err := row(cells); err != nil {
			return err
		}
	}
	return nil
}

// Close does nothing, as there is no session to end.
func (q *RESTQuerier) Close() {}
