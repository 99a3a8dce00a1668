package server

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/gin-gonic/gin"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/sdk/format"
)

// sql streams its answer, so the status comes last. A failed statement is HTTP 200.
func (a api) sql(c *gin.Context) {
	var req struct {
		SQL string `json:"sql"`
	}
	if !readBody(c, &req) {
		return
	}
	c.Header("Content-Type", "application/json")
	_, _ = fmt.Fprintf(c.Writer, `{"queryId":%q`, engine.NewID()) // a client that has gone fails the next write
	rows := &jsonRows{out: c.Writer}
	err := a.hub.Query(c.Request.Context(), req.SQL, rows)

	end := gin.H{"status": "ok", "rowCount": rows.count, "commandTag": fmt.Sprintf("SELECT %d", rows.count)}
	if err != nil {
		_, failure := refusal(err)
		end = gin.H{"status": "error", "error": failure.Message, "code": failure.Code}
	}
	tail, _ := json.Marshal(end)
	if rows.begun {
		_, _ = io.WriteString(c.Writer, "]")
	}
	_, _ = fmt.Fprintf(c.Writer, ",%s\n", tail[1:])
}

// jsonRows writes the `columns` and `rows` of an answer.
type jsonRows struct {
	out    io.Writer
	begun  bool
	count  int64
	buffer []byte
}

func (r *jsonRows) Columns(s *arrow.Schema) error {
	names := make([]string, s.NumFields())
	for i, f := range s.Fields() {
		names[i] = f.Name
	}
	encoded, err := json.Marshal(names)
	if err != nil {
		return err
	}
	r.begun = true
	_, err = fmt.Fprintf(r.out, `,"columns":%s,"rows":[`, encoded)
	return err
}

func (r *jsonRows) Rows(rec arrow.RecordBatch) error {
	b := r.buffer[:0]
	for row := range int(rec.NumRows()) {
		if r.count++; r.count > 1 {
			b = append(b, ',')
		}
		b = append(b, '[')
		for i, column := range rec.Columns() {
			if i > 0 {
				b = append(b, ',')
			}
			b = format.AppendValue(b, column, row)
		}
		b = append(b, ']')
	}
	r.buffer = b
	_, err := r.out.Write(b)
	return err
}
