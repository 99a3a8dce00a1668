package neorunbase

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

const mockPassword = `pa"ss-w0rd`

// A mock has NeorunBase's login, and made-up routes: one that runs SQL on PostgreSQL,
// and one that appends rows to a file for each table.
type mock struct {
	url, database, dir string

	mu     sync.Mutex
	logins int
	token  string
	// insert, if set, may answer in the place of the bulk-insert route.
	insert func(w http.ResponseWriter, r *http.Request, body []byte) (answered bool)
}

func startMock(t *testing.T, database string) *mock {
	m := &mock{database: database, dir: t.TempDir()}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (m *mock) settings(more settings) settings {
	return settings{
		"mode": "rest", "endpoint": m.url, "username": "app", "password": mockPassword, "queryPath": "/sql", "insertPath": "/bulk",
	}.with(more)
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 10<<20))
	var req struct {
		Username, Password, SQL, Table string
		Rows                           []json.RawMessage
	}
	invalid := json.Unmarshal(body, &req)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch login := r.URL.Path == "/admin/auth/login"; {
	case err != nil:
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	case login && (req.Username != "app" || req.Password != mockPassword):
		http.Error(w, "no such login: "+string(body), http.StatusUnauthorized)
	case login:
		if m.logins++; m.token == "" {
			m.token = fmt.Sprint("t0ken-", m.logins)
		}
		_ = json.NewEncoder(w).Encode(map[string]string{[]string{"token", "accessToken"}[m.logins%2]: m.token})
	case m.token == "" || r.Header.Get("Authorization") != "Bearer "+m.token:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/sql":
		m.mu.Unlock()
		defer m.mu.Lock()
		_ = json.NewEncoder(w).Encode(m.query(r, req.SQL))
	case m.insert != nil && m.insert(w, r, body):
	case r.URL.Path != "/bulk" || invalid != nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		var lines []byte
		for _, row := range req.Rows {
			lines = append(append(lines, row...), '\n')
		}
		file, _ := os.OpenFile(m.file(req.Table), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		defer file.Close()
		if _, err := file.Write(lines); err != nil {
			w.WriteHeader(http.StatusInsufficientStorage)
		}
		_, _ = fmt.Fprintf(w, `{"status":"ok","inserted":%d,"errors":[]}`, len(req.Rows))
	}
}

func (m *mock) file(table string) string {
	return filepath.Join(m.dir, "t"+hex.EncodeToString([]byte(table)))
}

func (m *mock) rows(table string) (rows []json.RawMessage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text, _ := os.ReadFile(m.file(table)) // It is made by the first row.
	for line := range bytes.Lines(text) {
		rows = append(rows, bytes.TrimSpace(line))
	}
	return rows
}

func (m *mock) query(r *http.Request, sql string) map[string]any {
	conn, err := pgconn.Connect(r.Context(), m.database+"&timezone=UTC")
	if err != nil {
		return map[string]any{"status": "error", "error": err.Error()}
	}
	defer conn.Close(r.Context())
	results := conn.Exec(r.Context(), sql)
	columns, rows := []string{}, [][]any{}
	for results.NextResult() {
		result := results.ResultReader()
		fields := result.FieldDescriptions()
		for _, f := range fields {
			columns = append(columns, f.Name)
		}
		for result.NextRow() {
			var row []any
			for i, value := range result.Values() {
				row = append(row, cellOf(fields[i].DataTypeOID, value))
			}
			rows = append(rows, row)
		}
	}
	if err := results.Close(); err != nil {
		return map[string]any{"status": "error", "error": err.Error()}
	}
	return map[string]any{"status": "ok", "columns": columns, "rows": rows}
}

func cellOf(oid uint32, value []byte) any {
	if value == nil {
		return nil
	}
	switch oid {
	case pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		return json.Number(value)
	case pgtype.BoolOID:
		return string(value) == "t"
	case pgtype.ByteaOID:
		raw, _ := hex.DecodeString(strings.TrimPrefix(string(value), `\x`))
		return append([]byte{}, raw...)
	}
	return string(value)
}
