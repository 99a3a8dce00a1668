package neorunbase

import (
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// A guard stands before PostgreSQL, and fails the test at anything that NeorunBase
// may lack: the extended protocol, two statements in a query, or other SQL than this.
type guard struct {
	t            *testing.T
	addr, server string
	// rollbacks counts lost transactions.
	rollbacks atomic.Int64
	// cutAtCommit ends the next connection that commits, before it has the answer.
	cutAtCommit atomic.Bool
}

var (
	documented = strings.Fields(`BEGIN COMMIT ROLLBACK CREATE TABLE TEXT PRIMARY KEY INSERT INTO VALUES ON CONFLICT DO NOTHING UPDATE SET
		SELECT COUNT AS FROM WHERE AND OR IS NOT NULL ORDER BY DESC LIMIT`)
	statement = regexp.MustCompile(`^(BEGIN$|COMMIT$|ROLLBACK$|CREATE TABLE |INSERT INTO |UPDATE |SELECT )`)
	// The tests write their own queries in lower case.
	keyword = regexp.MustCompile(`\b[A-Z]{2,}\b`)
)

// undocumented returns what is wrong with a statement, or "".
func undocumented(sql string) string {
	var bare strings.Builder
	for {
		at := strings.IndexAny(sql, `'"`)
		if at < 0 {
			break
		}
		bare.WriteString(sql[:at] + "?")
		var closed bool
		if _, sql, closed = strings.Cut(sql[at+1:], sql[at:at+1]); !closed {
			return "an open quote"
		}
	}
	text := bare.String() + sql
	if !statement.MatchString(text) || strings.ContainsAny(text, ";:$") {
		return text
	}
	for _, word := range keyword.FindAllString(text, -1) {
		if !slices.Contains(documented, word) {
			return word
		}
	}
	return ""
}

func startGuard(t *testing.T, server string) *guard {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	g := &guard{t: t, addr: listener.Addr().String(), server: server}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go g.relay(client)
		}
	}()
	return g
}

func (g *guard) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", g.server)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	// The first message has no type before its length.
	for head := make([]byte, 4); ; head = make([]byte, 5) {
		if _, err := io.ReadFull(client, head); err != nil {
			return
		}
		body := make([]byte, binary.BigEndian.Uint32(head[len(head)-4:])-4)
		if _, err := io.ReadFull(client, body); err != nil {
			return
		}
		if len(head) == 5 && !g.admits(head[0], body, client) {
			return
		}
		if _, err := (&net.Buffers{head, body}).WriteTo(server); err != nil {
			return
		}
	}
}

func (g *guard) admits(kind byte, body []byte, client net.Conn) bool {
	const query, password, end = 'Q', 'p', 'X'
	if kind == password || kind == end {
		return true
	} else if kind != query {
		g.t.Errorf("a message of type %q is not of the simple protocol", kind)
		return false
	}
	sql := string(body[:len(body)-1])
	if wrong := undocumented(sql); wrong != "" {
		g.t.Errorf("NeorunBase may not take %.200q in %.200q", wrong, sql)
		return false
	}
	if sql == "ROLLBACK" {
		g.rollbacks.Add(1)
	} else if sql == "COMMIT" && g.cutAtCommit.CompareAndSwap(true, false) {
		_ = client.Close()
	}
	return true
}

func TestGuardKnowsWhatIsNotDocumented(t *testing.T) {
	for _, sql := range []string{
		"SAVEPOINT a", "ROLLBACK TO a", "COPY t FROM STDIN", "SET x = 1", "SELECT 1; SELECT 2", "SELECT '1'::int", "SELECT $1",
		"SELECT 1 FOR UPDATE", "INSERT INTO t VALUES (1) RETURNING a", "SELECT 'it's'",
	} {
		if undocumented(sql) == "" {
			t.Errorf("the guard takes %q", sql)
		}
	}
}
