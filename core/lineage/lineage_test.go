package lineage_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/lineage"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

// store is used by one recorder at a time, and read once that has closed.
type store struct {
	state.State
	writes int
	stall  chan struct{}
}

func (s *store) View(read func(*state.State)) { read(&s.State) }

func (s *store) Apply(c state.Command) error {
	if s.stall != nil {
		<-s.stall
	}
	s.writes++
	return s.State.Apply(c)
}

func (s *store) record(to lineage.Endpoint, report func(*lineage.Recorder)) *lineage.Recorder {
	log := hclog.NewNullLogger()
	r := lineage.NewRecorder(s, lineage.NewEmitter(to, log), log)
	report(r)
	r.Close()
	return r
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func links(edges []state.Edge) (all []string) {
	for _, e := range edges {
		all = append(all, e.Source+">"+e.Target)
	}
	return all
}

var run = lineage.Run{
	JobID: "streaming-1", Job: "flow-orders", Owner: "ann", Status: state.Running, Started: math.MaxInt64,
	Sources: []string{"kafka://orders"}, Sinks: []string{"ice.sales.orders"}, ErrorSinks: []string{"ice.sales.bad"},
}

// orders has steps that are filters if they start with WHERE.
func orders(t *testing.T, steps ...string) lineage.Dataset {
	var fields []arrow.Field
	for _, name := range []string{"id", "price", "qty", "region", "state"} {
		fields = append(fields, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	}
	d := lineage.Dataset{Run: run, Source: run.Sources[0], Target: run.Sinks[0], Schema: arrow.NewSchema(fields, nil)}
	for _, text := range steps {
		var step operator.Step
		var err error
		if filter, is := strings.CutPrefix(text, "WHERE "); is {
			step.Filter, err = sql.ParseExpr(filter)
		} else {
			step.Select, err = sql.ParseSelectList(text)
		}
		if err != nil {
			t.Fatal(err)
		}
		d.Recipe.Steps = append(d.Recipe.Steps, step)
	}
	return d
}

func (s *store) columns() (all []string) {
	edges, _ := lineage.Columns(s.Lineage, "ice.sales.orders")
	for _, e := range edges {
		all = append(all, e.SourceColumn+">"+e.TargetColumn+" "+e.Kind)
	}
	return all
}

func TestColumnsAreFollowedThroughEveryStep(t *testing.T) {
	s := &store{}
	d := orders(t, "WHERE region = 1", "id AS order_id, price * qty AS total, state + 1 AS next", "WHERE next > 2", "order_id, total + 1 AS gross, 7 AS seven")
	s.record(lineage.Endpoint{}, func(r *lineage.Recorder) { r.DatasetSettled(d) })
	equal(t, s.columns(), []string{
		"id>order_id IDENTITY", "price>gross TRANSFORMATION", "qty>gross TRANSFORMATION", ">seven TRANSFORMATION", "region> FILTER", "state> FILTER",
	})

	d = orders(t, "id")
	d.Recipe.Keyed = &sdk.Keyed{Keys: []string{"id"}}
	d.Recipe.DeleteWhen, _ = sql.ParseExpr("state = 9")
	s.record(lineage.Endpoint{}, func(r *lineage.Recorder) { r.DatasetSettled(d) })
	equal(t, s.columns(), []string{"id>id IDENTITY", "state> FILTER"})
}

func TestOnlyChangesAreWritten(t *testing.T) {
	s := &store{}
	start := func(r *lineage.Recorder) { r.RunChanged(run); r.DatasetSettled(orders(t, "id")) }
	s.record(lineage.Endpoint{}, start)
	s.writes = 0
	s.record(lineage.Endpoint{}, start)
	equal(t, s.writes, 0)
	equal(t, s.columns(), []string{"id>id IDENTITY"})

	snapshot, _ := json.Marshal(s.Lineage)
	var restored state.Lineage
	equal(t, json.Unmarshal(snapshot, &restored), nil)
	for _, e := range s.Lineage {
		equal(t, restored.Has(e), true)
	}
}

func TestPatternsWaitForTheirDatasets(t *testing.T) {
	s, d := &store{}, orders(t)
	d.Run.Sources, d.Run.Sinks = []string{"kafka://ord%"}, []string{"ice.sales.{dataset}"}
	s.record(lineage.Endpoint{}, func(r *lineage.Recorder) { r.RunChanged(d.Run) })
	equal(t, len(s.Lineage), 0)
	s.record(lineage.Endpoint{}, func(r *lineage.Recorder) { r.DatasetSettled(d) })
	equal(t, links(s.Lineage), []string{"kafka://orders>ice.sales.bad", "kafka://orders>ice.sales.orders"})
}

func TestOneOwnerCannotPushOutAnother(t *testing.T) {
	s := state.New()
	edges := []state.Edge{{Link: state.Link{Source: "a", Target: "b", Owner: "ann"}}}
	wide := []state.Column{{Name: strings.Repeat("x", 500<<10)}}
	for i := range 100 {
		edges = append(edges, state.Edge{Link: state.Link{Source: "c", Target: fmt.Sprint(i), Owner: "bob"}, Columns: wide})
	}
	equal(t, s.Apply(state.Command{Lineage: edges}), nil)
	if kept := links(s.Lineage); len(kept) > 70 || kept[0] != "a>b" || kept[len(kept)-1] != "c>99" {
		t.Errorf("kept %v", kept)
	}
}

func TestWalks(t *testing.T) {
	var all state.Lineage
	for _, pair := range strings.Fields("ab bc cd db xc yz") {
		all = append(all, state.Edge{Link: state.Link{Source: pair[:1], Target: pair[1:], Job: pair}})
	}
	for _, c := range []struct {
		root            string
		depth           int
		direction, want string
	}{
		{"", 0, lineage.Both, "a>b b>c c>d d>b x>c y>z"},
		{"c", 1, lineage.Both, "b>c c>d x>c"},
		{"a", 2, lineage.Downstream, "a>b b>c"},
		{"a", 0, lineage.Downstream, "a>b b>c c>d d>b"},
		{"a", 0, lineage.Upstream, ""},
		{"z", 0, lineage.Upstream, "y>z"},
	} {
		equal(t, strings.Join(links(lineage.Around(all, c.root, c.depth, c.direction).Edges), " "), c.want)
	}
	equal(t, fmt.Sprint(lineage.Impact(all, "x")), "[{c 1 [bc xc]} {d 2 [cd]} {b 3 [db]}]")
}

func TestEvents(t *testing.T) {
	endpoint := testbed.StartOpenLineage(t, "key")
	(&store{}).record(lineage.Endpoint{URL: endpoint.URL, APIKey: "key"}, func(r *lineage.Recorder) {
		r.RunChanged(run)
		d := orders(t, "WHERE region = 1", "price * 2 AS twice")
		r.DatasetSettled(d)
		r.DatasetSettled(d)
		d.Source, d.Recipe = "kafka://late", orders(t, "qty AS twice").Recipe
		r.DatasetSettled(d)
		end := run
		end.Started = 1
		r.RunChanged(end)
		end.Status, end.Error = state.Failed, "no such table"
		r.RunChanged(end)
		for _, status := range []string{state.Stopped, state.Killed} {
			r.RunChanged(lineage.Run{JobID: status, Job: "bare", Status: status})
		}
	})
	events := endpoint.Events()
	var kinds, ids []string
	for _, e := range events {
		kinds, ids = append(kinds, e["eventType"].(string)), append(ids, e["run"].(map[string]any)["runId"].(string))
	}
	equal(t, kinds, []string{"START", "RUNNING", "RUNNING", "RUNNING", "FAIL", "COMPLETE", "ABORT"})
	equal(t, len(slices.Compact(ids)), 3)
	has := func(i int, want string) {
		t.Helper()
		if text, _ := json.Marshal(events[i]); !strings.Contains(string(text), want) {
			t.Errorf("%s\nlacks %s", text, want)
		}
	}
	has(0, `"outputs":[{"name":"ice.sales.bad","namespace":"runnel"},{"name":"ice.sales.orders","namespace":"runnel"}]`)
	has(1, `"fields":[{"name":"twice","type":"BIGINT"}]`)
	has(1, `"dataset":[{"field":"region","name":"kafka://orders","namespace":"runnel","transformations":[{"subtype":"FILTER","type":"INDIRECT"}]}]`)
	has(2, `"fields":{"twice":{"inputFields":[`+
		`{"field":"price","name":"kafka://orders","namespace":"runnel","transformations":[{"subtype":"TRANSFORMATION","type":"DIRECT"}]},`+
		`{"field":"qty","name":"kafka://late","namespace":"runnel","transformations":[{"subtype":"IDENTITY","type":"DIRECT"}]}]}}`)
	has(4, `"inputs":[{"name":"kafka://late","namespace":"runnel"},{"name":"kafka://orders","namespace":"runnel"}]`)
	has(4, `"message":"no such table","programmingLanguage":"Go"`)
	t.Run("published schemas", endpoint.Validate)
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader([]int{503, 200, 400, 200}[min(calls.Add(1)-1, 3)])
	}))
	defer server.Close()
	r := (&store{}).record(lineage.Endpoint{URL: server.URL}, func(r *lineage.Recorder) {
		r.RunChanged(run)
		r.RunChanged(run)
		for start := time.Now(); calls.Load() < 3 && time.Since(start) < testbed.Patience; {
			time.Sleep(10 * time.Millisecond)
		}
	})
	_, lost := r.Lost()
	equal(t, []int64{int64(calls.Load()), lost}, []int64{3, 1})
}

func TestNothingWaitsForAStalledStateOrEndpoint(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer server.Close()
	const reports = 20_000
	s, start := &store{stall: make(chan struct{})}, time.Now()
	r := s.record(lineage.Endpoint{URL: server.URL}, func(r *lineage.Recorder) {
		for range reports {
			r.RunChanged(run)
		}
		close(s.stall)
	})
	// To wait for the endpoint at each event would take hours.
	if records, events := r.Lost(); records == 0 || records+events != reports || time.Since(start) > testbed.Patience {
		t.Errorf("lost %d records and %d events in %v", records, events, time.Since(start))
	}
}

func TestABadEndpointIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, e := range []lineage.Endpoint{{URL: "secret:5000"}, {URL: "ftp://secret"}, {APIKey: "secret"}, {URL: "http://127.0.0.1", APIKey: "secret\n"}} {
		if err := e.Check(); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%v: %v", e, err)
		}
	}
}
