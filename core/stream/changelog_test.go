package stream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnelhq/runnel/core/plan"
	"github.com/runnelhq/runnel/core/stream"
	"github.com/runnelhq/runnel/sdk"
)

const (
	timedUpserts = " (k STRING, n INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts, PRIMARY KEY (%s) NOT ENFORCED) WITH ('format' = 'upsert');"
	timedOrders  = "CREATE TABLE o (k STRING, n INT, ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts) WITH ('format' = 'json');"
)

// versioned has the versions in t, by k, and joins the rows of o to them.
func versioned(t *testing.T, orders, join string, target plan.Target) trial {
	c := newTrial(t, "CREATE TABLE t"+fmt.Sprintf(timedUpserts, "k")+orders+
		"CREATE VIEW v AS SELECT o.n AS id, t.n FROM o "+join+" t FOR SYSTEM_TIME AS OF o.ts ON o.k = t.k", target)
	c.start(1)
	c.give("t", "all")
	c.give("o", "all")
	return c
}

func (c trial) changeAt(table string, kind sdk.RowKind, k string, n, second int) {
	b := c.batch(declared(c.script, table), fmt.Sprintf(`{"k":%q,"n":%d,"ms":%d}`, k, n, 1000*second))
	b.Kinds = []sdk.RowKind{kind}
	c.check(c.tasks[0].Source(table).Push(stream.Input{Batch: b}))
}

func (c trial) wantTable(want string) {
	c.t.Helper()
	if got := strings.ReplaceAll(strings.Join(append(c.table(), c.rejects...), " "), `"`, ""); got != want {
		c.t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestADeleteWithoutATimeEndsAVersionAtTheWatermark(t *testing.T) {
	for name, remove := range map[string]func(trial){
		"delete":   func(c trial) { c.changeAt("t", sdk.Delete, "a", 0, 0) },
		"truncate": func(c trial) { c.push(stream.Input{Batch: sdk.Batch{Event: sdk.Truncate}}) },
	} {
		for _, ordersFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", ordersFirst), func(t *testing.T) {
				c := versioned(t, timedOrders, "LEFT JOIN", plan.Target{Any: true})
				orders := func() {
					c.changeAt("o", sdk.Insert, "a", 1, 3)
					c.changeAt("o", sdk.Insert, "a", 2, 6)
				}
				if ordersFirst {
					orders()
				}
				c.changeAt("t", sdk.Insert, "a", 7, 1)
				c.changeAt("t", sdk.Insert, "b", 8, 5)
				if remove(c); !ordersFirst {
					orders()
				}
				c.end("t")
				c.end("o")
				c.wantTable("[1,7] [2,null]")
			})
		}
	}
}

func TestADeleteAndAVersionKeepTheirOrderWhateverTheirTimes(t *testing.T) {
	c := versioned(t, timedOrders, "LEFT JOIN", plan.Target{Any: true})
	c.changeAt("t", sdk.Insert, "back", 7, 2)
	c.changeAt("t", sdk.Insert, "gone", 8, 5)
	c.changeAt("t", sdk.Insert, "gone", 9, 4)
	c.changeAt("t", sdk.Delete, "gone", 0, 0)
	c.changeAt("t", sdk.Delete, "back", 0, 0)
	c.changeAt("t", sdk.Insert, "back", 6, 1)
	c.changeAt("o", sdk.Insert, "back", 1, 9)
	c.changeAt("o", sdk.Insert, "gone", 2, 9)
	c.end("t")
	c.end("o")
	c.wantTable("[1,6] [2,null]")
}

func TestATemporalJoinTakesARowBackWithTheVersionThatItHad(t *testing.T) {
	for _, join := range []string{"JOIN", "LEFT JOIN"} {
		t.Run(join, func(t *testing.T) {
			c := versioned(t, "CREATE TABLE o"+fmt.Sprintf(timedUpserts, "n"), join, plan.Target{Any: true})
			c.changeAt("t", sdk.Insert, "a", 7, 1)
			c.changeAt("t", sdk.Insert, "a", 8, 5)
			c.changeAt("t", sdk.Insert, "b", 9, 6)
			c.changeAt("o", sdk.Insert, "a", 1, 2)
			c.changeAt("o", sdk.Insert, "a", 2, 3)
			c.changeAt("o", sdk.Insert, "b", 3, 4)
			c.changeAt("o", sdk.Insert, "a", 4, 6)
			c.checkpoint()
			c.start(2)
			c.give("t", "all")
			c.give("o", "all")
			c.changeAt("t", sdk.Insert, "b", 5, 1) // late
			c.changeAt("o", sdk.Delete, "", 1, 0)
			c.changeAt("o", sdk.Insert, "a", 2, 7)
			c.changeAt("o", sdk.Delete, "", 3, 0)
			c.end("t")
			c.end("o")
			c.wantTable("[2,8] [4,8]")
		})
	}
}

func TestVersionsCanBeFilteredOnlyByTheirKey(t *testing.T) {
	for condition, refused := range map[string]bool{"n > 0": true, "k <> 'x'": false} {
		script := "CREATE TABLE t" + fmt.Sprintf(timedUpserts, "k") + timedOrders + "CREATE VIEW kept AS SELECT * FROM t WHERE " + condition +
			"; CREATE VIEW v AS SELECT o.n AS id, r.n FROM o LEFT JOIN kept FOR SYSTEM_TIME AS OF o.ts r ON o.k = r.k"
		if _, err := build(script, plan.Target{Any: true}); refused != (err != nil) || refused && !strings.Contains(err.Error(), "to the join's ON") {
			t.Errorf("%s: got %v", condition, err)
		}
	}
}

func TestMetadataOfEnvelopesWithoutAKeyCannotReachState(t *testing.T) {
	script := func(key, query string) string {
		return "CREATE TABLE t (id INT, ms BIGINT METADATA FROM 'offset', ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts" + key +
			") WITH ('format' = 'debezium-json'); CREATE VIEW v AS " + query
	}
	keyed, printed := plan.Target{Keyed: true, Keys: []string{"id"}}, plan.Target{Any: true}
	for _, c := range []struct {
		key, query string
		target     plan.Target
		refused    bool
	}{
		{"", "SELECT id, ms FROM t", keyed, true},
		{"", "SELECT COUNT(*) FROM t WHERE ms > 5", printed, true},
		{"", "SELECT id, ms FROM t", printed, false},
		{"", "SELECT COUNT(*) FROM t", printed, false},
		{keyedByID, "SELECT MAX(ms) FROM t", printed, false},
	} {
		if _, err := build(script(c.key, c.query), c.target); c.refused != (err != nil) || c.refused && !strings.Contains(err.Error(), "PRIMARY KEY") {
			t.Errorf("%s: got %v", c.query, err)
		}
	}
}

func TestAnUpdateOfAnExpiredKeyIsNotCountedAgain(t *testing.T) {
	c := newTrial(t, "CREATE TABLE t (id INT"+keyedByID+") WITH ('format' = 'debezium-json'); CREATE VIEW v AS SELECT COUNT(*) FROM t", plan.Target{Any: true})
	c.ttl = time.Minute
	c.start(1)
	for _, record := range []string{`{"after":{"id":1},"op":"c"}`, `{"after":{"id":2},"op":"c"}`, `{"before":{"id":1},"after":{"id":1},"op":"u"}`} {
		c.wait(40 * time.Second)
		c.check(c.try(record))
	}
	c.wantTable("[2]")
}

func TestAnEditThatWouldTakeBackOtherRowsIsRefused(t *testing.T) {
	const twice = "SELECT c, COUNT(*) FROM (SELECT k, COUNT(*) AS c FROM t WHERE n > %d GROUP BY k) GROUP BY c"
	for script, refused := range map[string]bool{
		upserts + "SELECT SUM(n) FROM t WHERE n > %d":                     true,
		upserts + "SELECT SUM(m) FROM (SELECT n * %d AS m FROM t)":        true,
		upserts + "SELECT k, SUM(n) FROM t GROUP BY k HAVING SUM(n) > %d": false,
		events + twice: false,
	} {
		saved := newTrial(t, fmt.Sprintf(script, 5), plan.Target{Any: true}).plan.Layouts()
		if err := newTrial(t, fmt.Sprintf(script, 1), plan.Target{Any: true}).plan.Adopt(saved); refused != (err != nil) {
			t.Errorf("%s: got %v", script, err)
		}
	}

	// A wider type takes a cast away, and changes no value.
	united := upserts + "SELECT SUM(n) FROM (SELECT n FROM t UNION ALL SELECT CAST(k AS BIGINT) FROM t)"
	c := newTrial(t, strings.Replace(united, "n INT", "n BIGINT", 1), plan.Target{Any: true})
	c.check(c.plan.Adopt(newTrial(t, united, plan.Target{Any: true}).plan.Layouts()))
}

func TestADeleteOfAnUnknownKeyReachesATargetThatMayHaveIt(t *testing.T) {
	c := newTrial(t, upserts+"SELECT * FROM t", plan.Target{Keyed: true})
	c.start(1)
	b := c.batch(declared(c.script, "t"), `{"k":"a"}`)
	b.Kinds, b.Absent = []sdk.RowKind{sdk.Delete}, map[string][]byte{"n": {1}}
	c.push(stream.Input{Batch: b})
	c.want("-D [a,null]")
}

func TestOnlyTheHalvesOfOneUpdateReachASinkAsOne(t *testing.T) {
	c := newTrial(t, upserts+"SELECT LEFT(k, 1), n FROM t WHERE n > 5", plan.Target{})
	c.start(1)
	c.push(stream.Input{Batch: c.batch(declared(c.script, "t"), `{"k":"a","n":6}`, `{"k":"b","n":1}`, `{"k":"a","n":1}`, `{"k":"b","n":7}`)})
	c.want("+I [a,6]; -D [a,6]; +U [b,7]")

	// The batch is full after the last update's first half.
	wide := func(k string, n int) string { return fmt.Sprintf(`{"k":%q,"n":%d}`, strings.Repeat(k, 900<<10), n) }
	c.push(stream.Input{Batch: c.batch(declared(c.script, "t"), wide("c", 6), wide("d", 6), wide("d", 7), wide("d", 8))})
	c.want("+I [c,6]; +I [d,6]; -U [d,6]; +U [d,7]; -U [d,7]; +U [d,8]")
}

func TestARepeatedDeleteLeavesAnotherKeysEqualRow(t *testing.T) {
	c := newTrial(t, "CREATE TABLE t (id INT, n INT"+keyedByID+") WITH ('format' = 'debezium-json'); CREATE VIEW v AS SELECT n FROM t", plan.Target{Keyed: true, Keys: []string{"n"}})
	c.start(1)
	const gone = `{"before":{"id":2,"n":5},"op":"d"}`
	c.check(c.try(`{"after":{"id":1,"n":5},"op":"c"}`, `{"after":{"id":2,"n":5},"op":"c"}`, gone, gone))
	c.want("+I [5]; +U [5]")
}

func TestAColumnCanBeAddedOnlyIfOldRowsAreTakenBackWithoutIt(t *testing.T) {
	const script = "CREATE TABLE t (k STRING, n INT, m INT, PRIMARY KEY (k) NOT ENFORCED) WITH ('format' = 'upsert'); CREATE VIEW v AS SELECT n%s FROM t"
	target := plan.Target{Keyed: true, Keys: []string{"n"}}
	c := newTrial(t, fmt.Sprintf(script, ""), target)
	c.start(1)
	c.change(sdk.Insert, "a", 1)
	c.checkpoint()
	saved := c.plan.Layouts()
	c.plan = newTrial(t, fmt.Sprintf(script, ", m, k"), target).plan
	c.check(c.plan.Adopt(saved))
	c.start(1)
	c.change(sdk.Delete, "a", 0)
	c.want("+I [1]; -D [1,null,null]")

	// The source's rows are kept with m already, and the sink's are not.
	saved = newTrial(t, fmt.Sprintf(script, "")+" WHERE m > 0", target).plan.Layouts()
	if err := newTrial(t, fmt.Sprintf(script, ", m")+" WHERE m > 0", target).plan.Adopt(saved); err == nil || !strings.Contains(err.Error(), `without "m"`) {
		t.Errorf("got %v", err)
	}
}
