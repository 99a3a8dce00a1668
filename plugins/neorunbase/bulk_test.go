package neorunbase

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

func wantRows(t *testing.T, m *mock, table string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range m.rows(table) {
		got = append(got, string(row))
	}
	testbed.WantSame(t, "rows", got, want)
}

func TestBulkFindsRefusedRows(t *testing.T) {
	m := startMock(t, "")
	m.insert = func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		bad := bytes.Contains(body, []byte("bad"))
		if bad {
			http.Error(w, "a bad value from "+r.Header.Get("Authorization"), http.StatusBadRequest)
		}
		return bad
	}
	w := newWriter(t, m.settings(settings{"tableName": "events", "batchSize": 4}))
	rows := []string{`{"v":"a"}`, `{"v":"bad"}`, `{"v":"b"}`, `{"v":"` + strings.Repeat("x", maxBody) + `"}`, `{"v":"c"}`, `{"v":"bad too"}`}
	must(t, w.deliver(batchOf(t, "v STRING", rows...)))
	w.wantRefused(rows[1], rows[3], rows[5])
	wantRows(t, m, "events", rows[0], rows[2], rows[4])
	if why := w.refused[0].Error; !strings.HasSuffix(why, "a bad value from Bearer ***") {
		t.Errorf("the cause is %q", why)
	}
}

func TestBulkOutlastsOutagesAndItsToken(t *testing.T) {
	m := startMock(t, "")
	calls := 0
	m.insert = func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		switch calls++; calls {
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 3:
			m.token = ""
		}
		return calls < 3
	}
	w := newWriter(t, m.settings(settings{"tableName": "events", "batchSize": 1}))
	must(t, w.deliver(batchOf(t, "id INT", `{"id":1}`, `{"id":2}`)))
	w.wantRefused()
	if wantRows(t, m, "events", `{"id":1}`, `{"id":2}`); m.logins != 2 {
		t.Errorf("it signed in %d times, want 2", m.logins)
	}
}

func TestBulkRejectsNoRowForAnotherFault(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{400, `{"error":"no such table"}`, "without any rows too"},
		{403, "", "their rights"},
		{404, "", "insertPath"},
		{302, "", "redirect"},
		{200, "<html>", "no JSON object"},
		{200, `{"status":"error","error":"disk full"}`, "disk full"},
		{200, `{"inserted":1,"failed":1}`, "reported a failure"},
		{507, "full, said to t0ken-1", ""},
	} {
		m := startMock(t, "")
		m.insert = func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
			w.WriteHeader(c.status)
			_, _ = fmt.Fprint(w, c.body)
			return true
		}
		w := newWriter(t, m.settings(settings{"tableName": "events", "retryMs": 0}))
		err := w.deliver(batchOf(t, "id INT", `{"id":1}`, `{"id":2}`))
		if w.wantRefused(); c.want != "" {
			wantFatal(t, err, c.want)
		} else if err == nil || sdk.IsFatal(err) || strings.Contains(err.Error(), "t0ken") {
			t.Errorf("%d gave %v, want an outage without the token", c.status, err)
		}
	}
}

func TestBulkRequestsFollowTheSettings(t *testing.T) {
	const table = `"a/../b?c &""d"`
	for want, s := range map[string]settings{
		`/bulk {"table":"a/../b?c &\"d","rows":[{"id":1}]}`:  {},
		`/t/a%2F..%2Fb%3Fc%20%26%22d/rows [{"id":1}]`:        {"insertPath": "/t/{table}/rows", "rowsField": ""},
		`/in?t=a%2F..%2Fb%3Fc%20%26%22d {"data":[{"id":1}]}`: {"insertPath": "/in?t={table}", "rowsField": "data", "tableField": ""},
	} {
		m, got := startMock(t, ""), ""
		m.insert = func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
			got = r.RequestURI + " " + string(body)
			return true
		}
		if must(t, newWriter(t, m.settings(s.with(settings{"tableName": table}))).deliver(batchOf(t, "id INT", `{"id":1}`))); got != want {
			t.Errorf("request = %s, want %s", got, want)
		}
	}
}
