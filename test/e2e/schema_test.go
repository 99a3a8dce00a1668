package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

func TestTypesAreInferred(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl",
		`{"n":1,"x":1,"mixed":1,"huge":18446744073709551616,"ok":true,"s":{"a":[1,2],"b":{"c":"é\n"}},"l":[{"k":1}],"null":null,"none":[],"bare":{}}`,
		`{"n":-2,"x":2.5,"mixed":"two","huge":1,"ok":false,"s":{"a":[]},"l":[{"k":2},{"k":null}]}`,
	)
	wantCounts(t, p.runUntilIdle(), 2, nil)
	events := p.events()
	wantTypes(t, events, map[string]string{
		"n": "long", "x": "double", "mixed": "string", "huge": "string", "ok": "boolean",
		"s": "struct<a: list<long>, b: struct<c: string>>", "l": "list<struct<k: long>>",
	})
	wantRows(t, events,
		`{"n":1,"x":1.0,"mixed":"1","huge":"18446744073709551616","ok":true,"s":{"a":[1,2],"b":{"c":"é\n"}},"l":[{"k":1}]}`,
		`{"n":-2,"x":2.5,"mixed":"two","huge":"1","ok":false,"s":{"a":[],"b":null},"l":[{"k":2},{"k":null}]}`,
	)
}

func TestBigNumbersKeepEveryDigit(t *testing.T) {
	t.Parallel()
	records := []string{`{"id":9007199254740993,"d":12345678901234567890.12}`, `{"id":9007199254740992,"d":0.1}`}
	sources := map[string]func(*testing.T, *project){
		"kafka": func(t *testing.T, p *project) { produce(t, p.readKafka(1), 0, records...) },
		"s3": func(t *testing.T, p *project) {
			store := testbed.MinIO(t)
			p.readS3(store)
			store.Put(t, "in/1.jsonl", jsonLines(records...))
		},
	}
	for name, fill := range sources {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			fill(t, p)
			p.set("source", obj{"schema": obj{"d": "DECIMAL(22,2)"}})
			wantCounts(t, p.runUntilIdle(), 2, nil)
			events := p.events()
			wantTypes(t, events, map[string]string{"id": "long", "d": "decimal(22, 2)"})
			wantRows(t, events, `{"id":9007199254740993,"d":"12345678901234567890.12"}`, `{"id":9007199254740992,"d":"0.10"}`)
			wantWords(t, p.output("sql", "SELECT * FROM ice.db.events WHERE id = 9007199254740993", "--format", "json"),
				"9007199254740993", "12345678901234567890.12")
		})
	}
}

const (
	beforeDrift = `{"id":1,"user":{"name":"a"},"items":[{"sku":"x"}]}`
	topDrift    = `{"id":2,"user":{"name":"b"},"items":[{"sku":"y"}],"note":"new"}`
	nestedDrift = `{"id":3,"user":{"name":"c","age":30},"items":[{"sku":"z","qty":2}]}`
)

// settled returns a project whose table was made from beforeDrift.
func settled(t *testing.T, schemaEvolution string) *project {
	t.Helper()
	p := newProject(t)
	p.set("sink", obj{"schemaEvolution": schemaEvolution})
	p.put("1.jsonl", beforeDrift)
	wantCounts(t, p.runUntilIdle(), 1, nil)
	return p
}

func TestSchemaEvolutionAdd(t *testing.T) {
	t.Parallel()
	p := settled(t, "add")
	hub := p.start()
	p.put("2.jsonl", topDrift)
	p.awaitRows(hub, "ice.db.events", 2)
	p.put("3.jsonl", nestedDrift, `{"id":4,"items":[]}`)
	p.awaitRows(hub, "ice.db.events", 4)
	wantCounts(t, hub.stop(), 3, nil)
	wantRows(t, p.events(),
		`{"id":1,"user":{"name":"a","age":null},"items":[{"sku":"x","qty":null}],"note":null}`,
		`{"id":2,"user":{"name":"b","age":null},"items":[{"sku":"y","qty":null}],"note":"new"}`,
		`{"id":3,"user":{"name":"c","age":30},"items":[{"sku":"z","qty":2}],"note":null}`,
		`{"id":4,"user":null,"items":[],"note":null}`,
	)
}

func TestSchemaEvolutionNone(t *testing.T) {
	t.Parallel()
	p := settled(t, "none")
	p.put("2.jsonl", topDrift, nestedDrift)
	wantCounts(t, p.runUntilIdle(), 2, nil)
	wantRows(t, p.events(), beforeDrift,
		`{"id":2,"user":{"name":"b"},"items":[{"sku":"y"}]}`,
		`{"id":3,"user":{"name":"c"},"items":[{"sku":"z"}]}`,
	)
}

func TestSchemaEvolutionStrict(t *testing.T) {
	t.Parallel()
	for field, record := range map[string]string{"note": topDrift, "age": nestedDrift} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			p := settled(t, "strict")
			p.put("2.jsonl", record)
			p.runToFailure(field, "strict")
			wantRows(t, p.events(), beforeDrift)

			// The failure lost nothing.
			p.set("sink", obj{"schemaEvolution": "add"})
			wantCounts(t, p.runUntilIdle(), 1, nil)
		})
	}
}

func TestValueThatDoesNotFitIsRejected(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.set("source", obj{"schema": obj{"price": "DECIMAL(5,2)"}})
	first := `{"n":1,"price":1.5,"s":{"ok":true},"l":[1]}`
	p.put("1.jsonl", first)
	wantCounts(t, p.runUntilIdle(), 1, nil)

	misfits := []string{
		`{"n":1.5}`, `{"n":"one"}`, `{"n":9223372036854775808}`, `{"n":{"a":1}}`,
		`{"price":1.005}`, `{"price":1000}`, `{"s":{"ok":"yes"}}`, `{"s":[true]}`, `{"l":[1,"two"]}`,
	}
	p.put("2.jsonl", append(slices.Clone(misfits), `{"n":2}`)...)
	wantCounts(t, p.runUntilIdle(), 1, map[string]int{"schema_mismatch": len(misfits)})
	wantSame(t, "rejects", payloads(p.rejects()), misfits)
	wantRows(t, p.events(), `{"n":1,"price":"1.50","s":{"ok":true},"l":[1]}`, `{"n":2,"price":null,"s":null,"l":null}`)
}

func TestAnyKeyMakesAUsableColumn(t *testing.T) {
	t.Parallel()
	keys := []string{
		"plain", "with space", "dotted.name", "dash-ed", "1st", "naïve", "日本語", "😀", "select",
		`quo"te`, "back`tick", `back\slash`, "a/b", "$ref", "@timestamp", "tab\there", "Case", "case", "",
	}
	// The second record adds its keys to a table that exists, which takes another path.
	p := newProject(t)
	for n, within := range []string{"first", "later"} {
		record, inner := obj{"in": within}, obj{}
		for i, key := range keys {
			record[key], inner[key] = fmt.Sprint("top", i), fmt.Sprint("inner", i)
		}
		record[within] = inner
		p.put(fmt.Sprint(n, ".jsonl"), toJSON(record))
		wantCounts(t, p.runUntilIdle(), 1, nil)
	}

	rows := p.events().Rows
	if len(rows) != 2 {
		t.Fatalf("rows = %v, want 2", rows)
	}
	for _, row := range rows {
		inner, _ := row[fmt.Sprint(row["in"])].(obj)
		for prefix, fields := range map[string]obj{"top": row, "inner": inner} {
			holder := map[string]string{}
			for name, value := range fields {
				holder[fmt.Sprint(value)] = name
			}
			for i, key := range keys {
				// Iceberg has no empty name, and engines that ignore case need two.
				mayBeRenamed := key == "" || key == "case" || key == "Case"
				if name, ok := holder[fmt.Sprint(prefix, i)]; !ok || name != key && !mayBeRenamed {
					t.Errorf("the %s key %q is in column %q (found: %v)", prefix, key, name, ok)
				}
			}
		}
	}
	wantWords(t, p.output("sql", "SELECT `with space`, `dotted.name` FROM ice.db.events WHERE `select` = 'top8'", "--format", "csv"), "top1,top2")
}

func TestPartitionBy(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.set("source", obj{"schema": obj{"at": "TIMESTAMP"}})
	p.set("sink", obj{"partitionBy": []string{"day(at)", "region", "bucket(16, id)"}})
	p.put("1.jsonl",
		`{"id":34,"region":"eu/west","at":"2025-03-01T23:59:59"}`,
		`{"id":34,"region":"eu/west","at":"2025-03-02T00:00:00"}`,
		`{"id":34,"region":"eu/west","at":"2025-03-01T00:00:00"}`,
		`{"id":34,"region":null,"at":"1969-12-31T23:00:00"}`,
	)
	wantCounts(t, p.runUntilIdle(), 4, nil)

	events := p.events()
	if want := []string{"day(at)", "identity(region)", "bucket[16](id)"}; !slices.Equal(events.Partitions, want) {
		t.Errorf("partitions = %v, want %v", events.Partitions, want)
	}
	var files []string
	for _, f := range events.Files {
		files = append(files, fmt.Sprint(f.Rows, " in ", f.Partition))
	}
	// Iceberg's specification hashes 34 to 2017239379, which is 3 modulo 16.
	wantSame(t, "files", files, []string{"2 in [20148 eu/west 3]", "1 in [20149 eu/west 3]", "1 in [-1 <nil> 3]"})
	wantSame(t, "regions", column(events, "region"), []string{"eu/west", "eu/west", "eu/west", "<nil>"})
}
