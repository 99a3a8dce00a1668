package audit

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/blob"
	"github.com/runnelhq/runnel/test/peers"
)

func TestASearchMergesAllNodesAndNamesTheSilent(t *testing.T) {
	c, store, now := peers.New(t, "a", "b", "c"), blob.Folder(t.TempDir()), time.Now().UnixMilli()
	logs := map[string]*Log{}
	for i, id := range []string{"a", "b", "c"} {
		logs[id] = open(t, t.TempDir())
		logs[id].Serve(c.Node(id).Mux())
		logs[id].Record(Event{Resource: "old", Timestamp: daysAgo(3 - i)})
		logs[id].Record(Event{Resource: "new", Timestamp: now - int64(i)})
		logs[id].flush(0)
	}
	must(t, new(Shipper).Ship(t.Context(), logs["b"], "b", store))
	want := func(f Filter, want string) {
		t.Helper()
		events, err := logs["a"].SearchAll(t.Context(), c.Node("a"), []blob.Store{store, store}, f)
		must(t, err)
		var got []string
		for _, e := range events {
			got = append(got, e.Resource+"@"+e.Node+e.Reason)
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", strings.Join(got, "; "), want)
		}
	}
	want(Filter{}, "new@a; new@b; new@c; old@c; old@b; old@a")
	want(Filter{Text: "OLD", Limit: 2}, "old@c; old@b")
	c.Node("b").Cut(true)
	c.Edit(func(s *state.State) { s.Cluster.Nodes["c"].Down = true })
	want(Filter{Text: "new"}, "node:b@the node does not answer, so its events are those that it had shipped; node:c@the node is down, so its events are missing; new@a; new@b")
	c.Edit(func(s *state.State) { delete(s.Cluster.Nodes, "b"); delete(s.Cluster.Nodes, "c") })
	want(Filter{}, "new@a; new@b; old@b; old@a")
}

func TestShippedPiecesHoldEachEventOnce(t *testing.T) {
	l, store, shipper, at := open(t, t.TempDir()), blob.Folder(t.TempDir()), new(Shipper), time.Now()
	const total = 300
	for i := range total {
		l.Record(Event{Resource: fmt.Sprint(i), Query: strings.Repeat("q", 4000), Timestamp: at.UnixMilli()})
		if i%50 != 49 {
			continue
		}
		l.flush(0)
		must(t, shipper.Ship(t.Context(), l, "a", store))
		switch i {
		case 99:
			shipper = new(Shipper)
		case 199:
			must(t, os.Remove(l.folder.path(dayOf(at))))
		}
	}
	copies, err := listShipped(t.Context(), []blob.Store{store}, nil)
	must(t, err)
	events, err := Filter{Limit: MaxLimit}.search(copies["a"])
	must(t, err)
	distinct := map[string]bool{}
	for _, e := range events {
		distinct[e.Resource] = true
	}
	if len(events) != total || len(distinct) != total {
		t.Errorf("%d events, %d of them distinct", len(events), len(distinct))
	}
	for key := range copies["a"].pieces {
		if Expired(key, at.AddDate(0, 0, keepDays-1)) || !Expired(key, at.AddDate(0, 0, keepDays+1)) {
			t.Errorf("%s is not kept for %d days", key, keepDays)
		}
	}
}
