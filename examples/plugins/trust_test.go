package plugins

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
	"github.com/runnelhq/runnel/sdk/trust"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openUnder(t *testing.T, binary string, settings map[string]string, policy trust.Policy) *host.Plugin {
	p, err := host.Launch(t.Context(), host.Options{Binary: binary})
	must(t, err)
	t.Cleanup(p.Close)
	text, err := json.Marshal(settings)
	must(t, err)
	policy.Confined = true
	must(t, p.Open(t.Context(), host.Config{Sink: p.Sink != nil, Settings: text}, sdk.Env{Bounded: true, Trust: policy}))
	return p
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !sdk.IsFatal(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error that needs a person and says %q", err, words)
	}
}

type counter struct{ rows int64 }

func (*counter) Propose(_ context.Context, _ sdk.Dataset, s *arrow.Schema) (sdk.Layout, error) {
	return sdk.Layout{Schema: s}, nil
}

func (c *counter) Emit(_ context.Context, b host.SourceBatch) error {
	c.rows += b.Count
	return nil
}

func TestLinesUnderAPolicy(t *testing.T) {
	t.Parallel()
	binary, dir, read := conformance.Build(t, "./lines"), t.TempDir(), &counter{}
	must(t, os.WriteFile(dir+"/in", []byte("{\"n\":1}\n"), 0o600))
	try := func(policy trust.Policy) error {
		splits := make(chan sdk.Split, 1)
		splits <- sdk.Split{ID: "lines", Dataset: sdk.Dataset{Name: "lines"}}
		close(splits)
		return openUnder(t, binary, map[string]string{"path": dir + "/in"}, policy).Read(t.Context(), splits, read)
	}
	wantRefusal(t, try(trust.Policy{}), "--allow-path")
	wantRefusal(t, try(trust.Policy{Roots: []string{dir}, Forbidden: []string{dir}}), "data directory")
	must(t, try(trust.Policy{Roots: []string{dir}}))
	must(t, try(trust.Policy{Forbidden: []string{dir}, Exempt: []string{dir + "/in"}}))
	if read.rows != 2 {
		t.Errorf("read %d rows in the two runs that were allowed", read.rows)
	}
}

func TestSinksUnderAPolicy(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	address, webhook := server.Listener.Addr().String(), conformance.Build(t, "./webhook")
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil), strings.NewReader(`[{"n":1}]`))
	must(t, err)
	rows, err := host.EncodeRows(sdk.Batch{Record: record})
	must(t, err)
	post := func(policy trust.Policy) error {
		w, err := openUnder(t, webhook, map[string]string{"url": server.URL}, policy).NewWriter(t.Context(), host.Replies{})
		must(t, err)
		if err = w.Write(rows, 1, nil); err == nil {
			_, err = w.Stage(sdk.Checkpoint{N: 1})
		}
		return err
	}
	denied := trust.Policy{Deny: []string{address}}
	wantRefusal(t, post(denied), "--deny-address")
	wantRefusal(t, post(trust.Policy{Allow: []string{"db.example.com"}}), "--allow-address")
	must(t, post(trust.Policy{Allow: []string{address}}))

	jsonb := openUnder(t, conformance.Build(t, "./jsonb"), map[string]string{"url": "postgres://me@" + address + "/db?sslrootcert=" + t.TempDir() + "/unread", "table": "t"}, denied)
	_, err = jsonb.Begin(t.Context(), sdk.Checkpoint{N: 1}, host.Replies{})
	wantRefusal(t, err, "--deny-address")
}
