package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// An sqlWire leads to a database, and is cut when a test says so.
type sqlWire struct {
	port string
	// cutAt, if set, picks the client's message after which its connection ends. The server still gets it.
	cutAt atomic.Pointer[func(message []byte) bool]
}

func newSQLWire(t *testing.T, port string) *sqlWire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	w := &sqlWire{}
	_, w.port, _ = net.SplitHostPort(listener.Addr().String())
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go w.carry(client, "127.0.0.1:"+port)
		}
	}()
	return w
}

func (w *sqlWire) carry(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server)
	}()
	for message := make([]byte, 64<<10); ; {
		n, err := client.Read(message)
		if cutAt := w.cutAt.Load(); cutAt != nil && n > 0 && (*cutAt)(message[:n]) && w.cutAt.CompareAndSwap(cutAt, nil) {
			_ = client.Close()
		}
		if _, failed := server.Write(message[:n]); failed != nil || err != nil {
			return
		}
	}
}

// batter kills each process in each step of a checkpoint. Between the kills it cuts the sink's
// connection: at random, or so that a COMMIT takes effect and its reply is lost.
func (p *project) batter(hub *command, wire *sqlWire, random *rand.Rand) *command {
	plan := slices.DeleteFunc(everyStrike(), func(s strike) bool { return s.during.node != "sink" })
	if testbed.Soaking() {
		plan = slices.Repeat(plan, 10)
	}
	random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	kills := 0
	for i, s := range plan {
		if hub.strikeAtRandom(s, random) {
			kills++
		}
		if s.victim == "hub" {
			hub.kill()
			hub = p.start()
		}
		if i%3 > 0 {
			continue
		}
		hub.awaitNext(step{"sink", "ack"})
		var left atomic.Int64
		left.Store(1 + random.Int64N(20))
		cutAt := func([]byte) bool { return left.Add(-1) <= 0 }
		if i%2 == 0 {
			cutAt = func(message []byte) bool {
				return bytes.HasSuffix(message, []byte("commit\x00")) || bytes.HasSuffix(message, []byte("COMMIT"))
			}
		}
		wire.cutAt.Store(&cutAt)
		hub.await("a cut", func() bool { return wire.cutAt.Load() == nil })
	}
	if kills < len(plan)*3/4 {
		p.t.Errorf("only %d of %d kills landed", kills, len(plan))
	}
	// The first may still belong to the run that the last strike ended.
	hub.awaitNext(step{"sink", "ack"})
	hub.awaitNext(step{"sink", "ack"})
	return hub
}

func TestKillsAndCutsLeaveEachRecordInPostgresOnce(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	p, seed := newProject(t), testbed.Seed(t)
	db := p.writePostgres("CREATE TABLE events (id bigint CHECK (id % 50 <> 7), "+strings.Join(sequence("f%d text", 1, mostFeedFields+1), ", ")+")", "events")
	wire := newSQLWire(t, db.server.Port)
	p.set("sink", obj{"port": wire.port})
	p.spec["checkpointIntervalMs"] = 100
	feed := startFeed(t, rand.New(rand.NewPCG(seed, 1)), func(n int, records []string) error {
		return p.tryPut(fmt.Sprintf("%06d.jsonl", n), jsonLines(records...))
	})
	hub := p.batter(p.start(), wire, rand.New(rand.NewPCG(seed, 0)))
	feed.stop()
	hub.stop()
	hub.awaitNoPlugins()
	p.runUntilIdle()

	var rows, refused, wantRefused []string
	for id, row := range feed.good {
		if id%50 == 7 {
			wantRefused = append(wantRefused, fmt.Sprint(id))
		} else {
			rows = append(rows, strings.ReplaceAll(toJSON(row), `":`, `": `))
		}
	}
	// Both sides put a record's one f before its id.
	got := db.sql(`SELECT '{' || string_agg(format('"%s": %s', key, value), ',' ORDER BY key) || '}' FROM events e, jsonb_each(jsonb_strip_nulls(to_jsonb(e))) GROUP BY e.ctid`)
	wantSame(t, "rows", strings.Split(got, "\n"), rows)
	for _, r := range p.rejects() {
		if r.Reason == "sink_refused" {
			var row struct{ ID int }
			must(t, json.Unmarshal([]byte(r.Payload), &row))
			refused = append(refused, fmt.Sprint(row.ID))
		}
	}
	wantSame(t, "refused rows", refused, wantRefused)
}

func TestKillsAndCutsUnderPgbenchLeaveMySQLEqual(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	p, my := newProject(t), testbed.StartMySQL(t)
	db, wire := p.readPostgres(""), newSQLWire(t, my.Port)
	if out, err := db.command("pgbench", "-i", "-q").CombinedOutput(); err != nil {
		t.Fatalf("pgbench: %v\n%s", err, out)
	}
	db.sql(versioned + "ALTER TABLE pgbench_history ADD id serial PRIMARY KEY")
	p.spec["sink"] = obj{"type": "jdbc", "url": "jdbc:mysql://127.0.0.1:" + wire.port + "/test?useSSL=false", "username": "root", "tableName": "{dataset}", "mode": "cdc"}
	p.spec["checkpointIntervalMs"] = 100
	calm := db.startPgbench("1")
	hub := p.batter(p.start(), wire, rand.New(rand.NewPCG(testbed.Seed(t), 0)))
	calm()
	hub.stop()
	hub.awaitNoPlugins()
	p.runUntilIdle()

	wantSame(t, "rejects", payloads(p.rejects()), nil)
	for table, columns := range map[string]string{
		"churn": "id, v, version", "pgbench_accounts": "aid, bid, abalance, length(concat(filler)), version", "pgbench_branches": "bid, bbalance, version",
		"pgbench_tellers": "tid, bid, tbalance, version", "pgbench_history": "id, tid, bid, aid, delta",
	} {
		query := "SELECT concat_ws('|', " + columns + ") FROM "
		wantSame(t, table, strings.Split(my.SQL(query+"test."+table), "\n"), strings.Split(db.sql(query+table), "\n"))
	}
	p.output("flows", "verify", flowName)
}
