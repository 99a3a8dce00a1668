package neorunbase

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

func lateTies(t *testing.T, b *bed) {
	b.inBothModes(t, "late", func(t *testing.T, table string, in func(settings) settings) {
		b.psql(t, "CREATE TABLE %[1]s (at int, v text); INSERT INTO %[1]s VALUES (1, 'm'), (2, 'm'), (2, 'm'), (NULL, 'later')", table)
		r := &reader{t: t, settings: in(settings{"tableName": table, "cursorColumn": "at", "batchSize": 1})}
		r.want(`{"at":1,"v":"m"}`, `{"at":2,"v":"m"}`, `{"at":2,"v":"m"}`)
		r.want()
		b.psql(t, "INSERT INTO %s VALUES (2, 'a'), (2, 'm')", table)
		r.want(`{"at":2,"v":"a"}`, `{"at":2,"v":"m"}`)
		// A row changes within the cursor's tick, and then back.
		b.psql(t, "UPDATE %s SET v = 'b' WHERE v = 'a'", table)
		r.want(`{"at":2,"v":"b"}`)
		b.psql(t, "UPDATE %[1]s SET v = 'a' WHERE v = 'b'; UPDATE %[1]s SET at = 3 WHERE at IS NULL", table)
		r.want(`{"at":2,"v":"a"}`, `{"at":3,"v":"later"}`)
	})
}

// randomTies adds rows to ties of all sizes, between reads that crash.
func randomTies(t *testing.T, b *bed) {
	random, rounds := rand.New(rand.NewPCG(testbed.Seed(t), 0)), 3
	if testbed.Soaking() {
		rounds = 60
	}
	b.inBothModes(t, "ties", func(t *testing.T, name string, in func(settings) settings) {
		for round := range rounds {
			table, maxTies := fmt.Sprint(name, round), 5+random.IntN(20)
			b.psql(t, "CREATE TABLE %s (at int, id serial, v int)", table)
			r := &reader{t: t, settings: in(settings{"tableName": table, "cursorColumn": "at", "maxTies": maxTies})}
			keyed, at, tie := round%2 == 1, 0, 0
			if keyed {
				r.settings["keyColumn"] = "id"
			}
			for range 8 {
				var inserts []string
				for i := range 1 + random.IntN(3) {
					// Only a key lets rows join a tie that has been counted.
					if random.IntN(3) == 0 || !keyed && i == 0 && tie > maxTies {
						at, tie = at+1, 0
					}
					n := 1 + random.IntN([]int{3, 3, 50}[random.IntN(3)])
					tie += n
					inserts = append(inserts, fmt.Sprintf("INSERT INTO %s (at, v) SELECT %d, g %% 3 FROM generate_series(1, %d) g;", table, at, n))
				}
				// Rewriting some rows changes the order within a tie.
				b.psql(t, "%s UPDATE %s SET v = v WHERE id %% 3 = %d", strings.Join(inserts, ""), table, random.IntN(3))
				r.batches, r.settings["batchSize"] = random.IntN(4), 1+random.IntN(20)
				if err := r.read(); errors.Is(err, errCrash) && !keyed && tie > maxTies {
					must(t, r.read())
				} else if !errors.Is(err, errCrash) {
					must(t, err)
				}
			}
			r.batches = 0
			must(t, r.read())
			testbed.WantSame(t, "rows", slices.Sorted(slices.Values(r.rows)), slices.Sorted(slices.Values(b.psql(t, "SELECT row_to_json(t) FROM %s t", table))))
			if r.largest > 1200 {
				t.Errorf("a position has %d bytes", r.largest)
			}
		}
	})
}

func largeTies(t *testing.T, b *bed) {
	b.inBothModes(t, "large", func(t *testing.T, table string, in func(settings) settings) {
		const rows = 30_000
		b.psql(t, "CREATE TABLE %[1]s (at int, id int PRIMARY KEY); INSERT INTO %[1]s SELECT 1, g FROM generate_series(1, %d) g", table, rows)
		plain := &reader{t: t, settings: in(settings{"tableName": table, "cursorColumn": "at"})}
		keyed := &reader{t: t, settings: plain.settings.with(settings{"keyColumn": "id"})}
		all := func() []string { return b.psql(t, "SELECT row_to_json(t) FROM %s t", table) }
		for _, r := range []*reader{plain, keyed} {
			r.batches = 3
			if err := r.read(); !errors.Is(err, errCrash) {
				t.Fatalf("error = %v, want the crash", err)
			}
			must(t, r.read())
			testbed.WantSame(t, "rows", slices.Sorted(slices.Values(r.rows)), slices.Sorted(slices.Values(all())))
			if r.want(); r.largest > 256<<10 {
				t.Errorf("a position has %d bytes", r.largest)
			}
		}
		b.psql(t, "INSERT INTO %s VALUES (1, 50000)", table)
		keyed.want(`{"at":1,"id":50000}`)
		wantFatal(t, plain.read(), "30001 rows have at = 1", "rereadTies")

		// The cursor must not move past a row that cannot be found.
		b.psql(t, "INSERT INTO %s VALUES (1, 0), (2, 60000)", table)
		keyed.rows = nil
		if wantFatal(t, keyed.read(), "rereadTies"); len(keyed.rows) > 0 {
			t.Errorf("these were checkpointed: %v", keyed.rows)
		}
		plain.settings["rereadTies"], plain.rows = true, nil
		must(t, plain.read())
		testbed.WantSame(t, "rows", slices.Compact(slices.Sorted(slices.Values(plain.rows))), slices.Sorted(slices.Values(all())))
	})
}

func changedColumns(t *testing.T, b *bed) {
	b.psql(t, "CREATE TABLE shape (at int, a text); INSERT INTO shape VALUES (1, 'x')")
	r := &reader{t: t, settings: b.jdbc(settings{"tableName": "shape", "cursorColumn": "at"})}
	r.want(`{"at":1,"a":"x"}`)
	b.psql(t, "ALTER TABLE shape ADD b int DEFAULT 7; INSERT INTO shape VALUES (1, 'y')")
	r.want(`{"at":1,"a":"y","b":7}`)
	b.psql(t, "ALTER TABLE shape DROP a; INSERT INTO shape VALUES (2)")
	r.want(`{"at":2,"a":null,"b":7}`)
	r.settings = b.mock.settings(settings{"tableName": "shape", "cursorColumn": "at"})
	r.want()

	// A cursor that is its own key does not read an edited row again.
	r = &reader{t: t, settings: b.jdbc(settings{"tableName": "shape", "cursorColumn": "at", "keyColumn": "at"})}
	must(t, r.read())
	b.psql(t, "UPDATE shape SET b = 8; INSERT INTO shape VALUES (3)")
	r.want(`{"at":3,"b":7}`)
	r.settings["cursorColumn"] = "b"
	wantFatal(t, r.read(), `read by "at"`, "--fresh")
}

// cursorValues adds each value after a read, so that the one before comes back as a literal.
func cursorValues(t *testing.T, b *bed) {
	b.inBothModes(t, "cursor", func(t *testing.T, name string, in func(settings) settings) {
		for kind, values := range map[string][]string{
			"text":        {`a'); DROP TABLE x; --`, `b\`, `b\`, `c\'<é>"`, `d`},
			"numeric":     {"-1.50", "1.0", "1.00", "1", "10", "100.0"},
			"bigint":      {"-9223372036854775808", "9007199254740993", "9007199254740993", "9223372036854775807"},
			"timestamptz": {"2026-01-01 09:00:00+09", "2026-01-01 00:00:00Z", "2026-01-01 00:00:00.000001Z"},
		} {
			table := `"` + name + ` ""` + kind + `"".x"`
			b.psql(t, `CREATE TABLE %s ("The ""At""" %s, id serial)`, table, kind)
			r := &reader{t: t, settings: in(settings{"pollQuery": "select * from " + table + " -- all\n;", "cursorColumn": `The "At"`})}
			for i, value := range values {
				b.psql(t, "INSERT INTO %s VALUES ($v$%s$v$)", table, value)
				r.rows = nil
				if must(t, r.read()); len(r.rows) != 1 || !strings.HasSuffix(r.rows[0], fmt.Sprintf(`"id":%d}`, i+1)) {
					t.Fatalf("after %s %q, the new rows are %v, and the rejects %v", kind, value, r.rows, r.rejects)
				}
			}
		}
	})
}

func sourceTypes(t *testing.T, b *bed) {
	b.psql(t, `CREATE TABLE kinds (id smallint, n numeric, f float8, j jsonb, l int[], d date);
		INSERT INTO kinds VALUES (1, 0.12345678901234567890123, 'NaN', '{"a": 1}', '{1,2}', '2026-01-02'), (2, 'NaN', '-Infinity', NULL, NULL, NULL),
			(3, 0, 0, NULL, NULL, 'infinity')`)
	r := &reader{t: t, settings: b.jdbc(settings{"tableName": "kinds", "cursorColumn": "ID"})}
	r.want(`{"id":1,"n":"0.12345678901234567890123","f":"NaN","j":"{\"a\": 1}","l":"{1,2}","d":"2026-01-02"}`,
		`{"id":2,"n":"NaN","f":"-Infinity","j":null,"l":null,"d":null}`)
	if len(r.rejects) != 1 || r.rejects[0].Reason != sdk.ReasonSchemaMismatch || r.rejects[0].Source != "kinds@3" {
		t.Errorf("rejects = %+v, want the row with an infinite date", r.rejects)
	}
}

func sourceFaults(t *testing.T, b *bed) {
	b.psql(t, "CREATE TABLE faults (id int, f float8, d date); INSERT INTO faults VALUES (1, 1, 'infinity'); CREATE ROLE stranger LOGIN")
	base := settings{"pollQuery": "select * from faults", "cursorColumn": "id"}
	for want, s := range map[string]settings{
		`no column "idd" among "id"`:  b.jdbc(base.with(settings{"cursorColumn": "idd"})),
		"must be an integer":          b.jdbc(base.with(settings{"cursorColumn": "f"})),
		"no later row could follow":   b.jdbc(base.with(settings{"cursorColumn": "d"})),
		"two columns":                 b.jdbc(base.with(settings{"pollQuery": "select id, id from faults"})),
		`"nowhere" does not exist`:    b.jdbc(base.with(settings{"pollQuery": "select * from nowhere"})),
		"grant the user":              b.jdbc(base.with(settings{"username": "stranger"})),
		"does not exist":              b.mock.settings(base.with(settings{"pollQuery": "select * from nowhere"})),
		"404":                         b.mock.settings(base.with(settings{"queryPath": "/other"})),
		"is not like":                 b.mock.settings(base.with(settings{"queryPath": "/bulk"})),
		"standard_conforming_strings": startMock(t, "postgres://postgres@"+b.guard.addr+"/postgres?sslmode=disable").settings(base),
	} {
		wantFatal(t, (&reader{t: t, settings: s}).read(), want)
	}
}

func largeReplies(t *testing.T, b *bed) {
	b.psql(t, "CREATE TABLE wide AS SELECT g AS id, repeat('x', 6 << 20) AS v FROM generate_series(1, 3) g")
	r := &reader{t: t, settings: b.mock.settings(settings{"tableName": "wide", "cursorColumn": "id", "batchSize": 4})}
	if must(t, r.read()); len(r.rows) != 3 {
		t.Errorf("%d rows came, of 3", len(r.rows))
	}
	b.psql(t, "INSERT INTO wide VALUES (4, repeat('x', 17 << 20))")
	wantFatal(t, r.read(), "too large", "memoryMb")
}
