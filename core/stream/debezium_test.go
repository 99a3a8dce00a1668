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
	keyedByID  = ", PRIMARY KEY (id) NOT ENFORCED"
	withSchema = ", 'debezium-json.schema-include' = 'true'"
)

func envelopes(t *testing.T, columns, options string) trial {
	c := newTrial(t, "CREATE TABLE t ("+columns+") WITH ('format' = 'debezium-json'"+options+"); CREATE VIEW v AS SELECT * FROM t", plan.Target{Any: true})
	c.start(2)
	return c
}

func (c trial) try(records ...string) error {
	return c.tasks[0].Source("t").Push(stream.Input{Batch: c.batch(declared(c.script, "t"), records...)})
}

// wantRejected takes a word of each reject's error.
func (c trial) wantRejected(words ...string) {
	c.t.Helper()
	for i, word := range words {
		if len(c.errors) != len(words) || !strings.Contains(c.errors[i], word) {
			c.t.Fatalf("got %q, want %q", c.errors, words)
		}
	}
	c.rejects, c.errors = nil, nil
}

func TestDebeziumsValuesAreReadByTheirSchemaAndNeverGuessed(t *testing.T) {
	const cents = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"10"}`
	named := func(name string) string { return `"name":"io.debezium.` + name + `"` }
	for _, c := range []struct{ column, schema, value, want, refusal string }{
		{"DATE", named("time.Date"), `19782`, "2024-02-29", ""},
		{"DATE", `"name":"org.apache.kafka.connect.data.Date"`, `-1`, "1969-12-31", ""},
		{"ARRAY<DATE>", `"items":{` + named("time.Date") + `}`, `[1,null]`, "[1970-01-02,null]", ""},
		{"MAP<STRING, DATE>", `"values":{` + named("time.Date") + `}`, `{"a":1}`, "[[a,1970-01-02]]", ""},
		{"ROW<d DATE>", `"fields":[{"field":"d",` + named("time.Date") + `}]`, `{"d":1,"e":2}`, "[1970-01-02]", ""},
		{"TIMESTAMP(3)", named("time.Timestamp"), `1529507596945`, "1529507596945000", ""},
		{"TIMESTAMP(6)", named("time.MicroTimestamp"), `-1500001`, "-1500001", ""},
		{"TIMESTAMP(6)", named("time.NanoTimestamp"), `1529507596945104000`, "1529507596945104", ""},
		{"TIMESTAMP_LTZ(6)", named("time.ZonedTimestamp"), `"2018-06-20T15:13:16.945104Z"`, "1529507596945104", ""},
		{"TIME", named("time.MicroTime"), `3723000000`, "01:02:03.000000", ""},
		{"DECIMAL(10, 2)", cents, `"MDk="`, "123.45", ""},
		{"DECIMAL(10, 2)", cents, `"1234"`, "-26588.24", ""},
		{"DECIMAL(10, 2)", cents, `1234`, "1234.00", ""},
		{"DOUBLE", cents, `"/w=="`, "-0.01", ""},
		{"BIGINT", strings.Replace(cents, `"2"`, `"0"`, 1), `"MDk="`, "12345", ""},
		{"DECIMAL(10, 4)", named("data.VariableScaleDecimal"), `{"scale":3,"value":"MDk="}`, "12.3450", ""},
		{"INT", named("time.Date"), `19782`, "19782", ""}, // as in Flink
		{"DECIMAL(10, 2)", "", `"123.45"`, "123.45", ""},
		{"DATE", "", `"2024-02-29Z"`, "2024-02-29", ""},
		{"ROW<a INT>", "", `{"a":1,"b":2}`, "[1]", ""},
		{"DATE", "", `19782`, "", "time.precision.mode"},
		{"TIMESTAMP(6)", "", `86400000000`, "", "time.precision.mode"},
		{"DECIMAL(10, 2)", "", `"MDk="`, "", "decimal.handling.mode"},
		{"DECIMAL(10, 2)", "", `{"scale":3,"value":"MDk="}`, "", "decimal.handling.mode"},
		{"DATE", named("time.MicroTimestamp"), `1`, "", "is declared as DATE"},
		{"DATE", named("time.Date"), `4294967296`, "", "out of the range"},
		{"TIME", named("time.MicroTime"), `90000000000`, "", "out of the range"},
		{"TIMESTAMP(6)", named("time.MicroTimestamp"), `9223372036825200000`, "", "out of the range"},
		{"DECIMAL(3, 2)", cents, `"MDk="`, "", `"v"`},
		{"TINYINT", "", `300`, "", "300"},
		{"STRING", "", `"__debezium_unavailable_value"`, "", "REPLICA IDENTITY FULL"},
		{"BYTES", "", `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, "", "REPLICA IDENTITY FULL"},
		{"ARRAY<STRING>", "", `["__debezium_unavailable_value"]`, "", "REPLICA IDENTITY FULL"},
		{"ARRAY<INT>", "", `[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`, "", "REPLICA IDENTITY FULL"},
		{"ARRAY<DOUBLE>", "", `[95.0,95.0,100.0,101.0,98.0,101.0,122.0,105.0,117.0,109.0,95.0,117.0,110.0,97.0,118.0,97.0,105.0,108.0,97.0,98.0,108.0,101.0,95.0,118.0,97.0,108.0,117.0,101.0]`, "", "REPLICA IDENTITY FULL"},
		{"STRING", "", `"not __debezium_unavailable_value"`, "not __debezium_unavailable_value", ""},
	} {
		t.Run(c.column+" "+c.value, func(t *testing.T) {
			record := func(value string) string {
				return `{"before":null,"after":{"more":1,"v":` + value + `},"op":"c","ts_ms":1}`
			}
			records, options := []string{record(c.value), record("null")}, ""
			for i := 0; c.schema != "" && i < len(records); i++ {
				options, records[i] = withSchema, `{"schema":{"type":"struct","fields":[{"field":"after","fields":[{"field":"v",`+c.schema+`}]}]},"payload":`+records[i]+`}`
			}
			run := envelopes(t, "v "+c.column, options)
			if run.check(run.try(records...)); c.refusal == "" {
				run.want("+I [" + c.want + "]; +I [null]")
				return
			}
			run.wantRejected(c.refusal)
			run.want("+I [null]")
		})
	}
}

func TestAPrimaryKeyMakesWholeChangesOfDebeziums(t *testing.T) {
	c := envelopes(t, "id INT, n INT, doc STRING"+keyedByID, "")
	const toasted = `{"before":null,"after":{"id":%d,"n":2,"doc":"__debezium_unavailable_value"},"op":"u"}`
	c.check(c.try(`{"after":{"id":1,"n":1,"doc":"long"},"op":"r"}`))
	c.checkpoint()
	c.start(3)
	c.check(c.try(fmt.Sprintf(toasted, 1), `{"before":{"id":1,"n":0,"doc":null},"op":"d"}`))
	c.want("+I [1,1,long]; -U [1,1,long]; +U [1,2,long]; -D [1,2,long]")

	// Rows from before the topic's start change as in Flink.
	c.check(c.try(`{"before":{"id":2,"n":1},"after":{"id":2,"n":2},"op":"u"}`))
	c.check(c.try(`{"before":{"id":3,"n":1},"op":"d"}`))
	c.want("-U [2,1,null]; +U [2,2,null]; -D [3,1,null]")
	c.start(1)
	c.check(c.try(`{"before":{"id":1},"after":{"id":4,"n":2},"op":"u"}`))
	c.want("-D [1,1,long]; +I [4,2,null]")

	if err := c.try(fmt.Sprintf(toasted, 5)); !sdk.IsFatal(err) || !strings.Contains(err.Error(), `column "doc" is __debezium_unavailable_value`) {
		t.Errorf("got %v", err)
	}
	c.tolerant = true
	c.start(1)
	c.check(c.try(`{"before":{"n":1},"op":"d"}`, fmt.Sprintf(toasted, 5)))
	c.wantRejected(`key column "id"`, "no earlier row")
	c.want("")
}

func TestAnAggregateGivesBackOnlyTheRowsThatItHasCounted(t *testing.T) {
	const script = "CREATE TABLE t (id INT, n INT" + keyedByID + ") WITH ('format' = 'debezium-json'); CREATE VIEW v AS SELECT COUNT(*), SUM(n) FROM t"
	const first, second, gone = `{"after":{"id":1,"n":10},"op":"c"}`, `{"after":{"id":2,"n":20},"op":"c"}`, `{"before":{"id":2,"n":20},"op":"d"}`
	want := func(c trial, row string) {
		t.Helper()
		if got := strings.ReplaceAll(strings.Join(c.table(), " "), `"`, ""); got != row {
			t.Errorf("got %s, want %s", got, row)
		}
	}
	c := newTrial(t, script, plan.Target{Any: true})
	c.start(1)
	c.check(c.try(first, second, gone, gone))
	want(c, "[1,10]")
	c.check(c.try(`{"before":{"id":3,"n":5},"after":{"id":3,"n":7},"op":"u"}`))
	want(c, "[2,17]")

	// A sink that gets the rows as well changes nothing in that.
	c = newTrial(t, strings.Replace(script, "SUM(n) FROM t", "SUM(n) FROM t UNION ALL SELECT id, n FROM t", 1), plan.Target{Any: true})
	c.start(1)
	c.check(c.try(first, second, gone, gone))
	want(c, "[1,10] [1,10]")

	// The sum outlives a key that it has counted.
	c = newTrial(t, script, plan.Target{Any: true})
	c.ttl = time.Minute
	c.start(1)
	c.check(c.try(second))
	c.wait(40 * time.Second)
	c.check(c.try(first))
	c.wait(40 * time.Second)
	c.check(c.try(gone))
	want(c, "[1,10]")
}

func TestADeleteEndsAVersionAtItsOwnTime(t *testing.T) {
	const timed = "ts AS TO_TIMESTAMP_LTZ(ms, 3), WATERMARK FOR ts AS ts"
	for format, records := range map[string][]string{
		"debezium-json": {`{"after":{"id":1,"n":7},"op":"c","ms":1000}`, `{"before":{"id":1},"op":"d","ms":5000}`},
		"upsert":        {`{"id":1,"n":7,"ms":1000}`, `{"id":1,"ms":5000}`},
	} {
		t.Run(format, func(t *testing.T) {
			c := newTrial(t, "CREATE TABLE t (id INT, n INT, ms BIGINT METADATA FROM 'offset', "+timed+keyedByID+") WITH ('format' = '"+format+"');"+
				"CREATE TABLE o (id INT, ms BIGINT, "+timed+") WITH ('format' = 'json');"+
				"CREATE VIEW v AS SELECT o.ms, t.n FROM o LEFT JOIN t FOR SYSTEM_TIME AS OF o.ts ON o.id = t.id", plan.Target{Any: true})
			c.start(1)
			c.give("t", "all")
			c.give("o", "all")
			columns := declared(c.script, "t")
			columns["ms"] = "BIGINT"
			versions := c.batch(columns, records...)
			if format == "upsert" {
				versions.Kinds = []sdk.RowKind{sdk.Insert, sdk.Delete}
			}
			c.push(stream.Input{Batch: versions})
			c.check(c.tasks[0].Source("o").Push(stream.Input{Batch: c.batch(declared(c.script, "o"), `{"id":1,"ms":3000}`, `{"id":1,"ms":5000}`)}))
			c.end("t")
			c.end("o")
			c.want("+I [3000,7]; +I [5000,null]")
		})
	}
}

func TestAnEnvelopeThatCannotBeReadNamesItsCure(t *testing.T) {
	const insert = `{"after":{"id":1},"op":"c"}`
	c := envelopes(t, "id INT", "")
	c.check(c.try(`{"schema":{},"payload":`+insert+`}`, `{"after":{"id":1},"op":"u"}`, `{"op":"t"}`, `{"before":{"id":1},"after":{"id":"x"},"op":"u"}`))
	c.wantRejected("schema-include", "PRIMARY KEY", "skipped.operations", `"id"`)
	c.want("")
	c = envelopes(t, "id INT", withSchema)
	c.check(c.try(insert))
	c.wantRejected("remove 'debezium-json.schema-include'")
}

func TestWideEnvelopesAreDecodedInParts(t *testing.T) {
	var columns, records []string
	for i := range 3000 {
		records = append(records, fmt.Sprintf(`{"after":{"id":%d},"op":"c"}`, i))
	}
	for i := range 400 {
		columns = append(columns, fmt.Sprintf("c%d DECIMAL(38, 0)", i))
	}
	records[2000] = `{"after":{"id":"x"},"op":"c"}`
	c := newTrial(t, "CREATE TABLE t (id INT, r ROW<"+strings.Join(columns, ", ")+">) WITH ('format' = 'debezium-json'); CREATE VIEW v AS SELECT id FROM t WHERE r IS NULL", plan.Target{Any: true})
	c.start(1)
	c.check(c.try(records...))
	c.wantRejected(`"id"`)
	if got := fmt.Sprint(len(c.changes), c.changes[0], c.changes[2000], c.changes[2998]); got != `2999+I ["0"]+I ["2001"]+I ["2999"]` {
		t.Error(got)
	}
}

func TestEnvelopesOfOneKeyNeverOvertakeEachOther(t *testing.T) {
	c := newTrial(t, upserts+"SELECT n, k FROM t", plan.Target{Debezium: true, Keys: []string{"n"}})
	c.start(2)
	c.change(sdk.Insert, "a", 1)
	c.change(sdk.Insert, "b", 1)
	c.change(sdk.Delete, "a", 0)
	c.want("+I [null,[1,a],c]; +I [[1,a],null,d]; +I [null,[1,b],c]")
}

func TestEnvelopesAreCountedWithoutAColumnOfTheirRows(t *testing.T) {
	c := newTrial(t, "CREATE TABLE t (id INT, p INT METADATA FROM 'partition') WITH ('format' = 'debezium-json'); CREATE VIEW v AS SELECT p, COUNT(*) FROM t GROUP BY p", plan.Target{Any: true})
	c.start(1)
	columns := declared(c.script, "t")
	columns["p"] = "INT"
	c.push(stream.Input{Batch: c.batch(columns, `{"after":{"id":1},"op":"c","p":7}`, `{"after":{"id":2},"op":"c","p":7}`)})
	c.want("+I [7,1]; -U [7,1]; +U [7,2]")
}
