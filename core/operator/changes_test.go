package operator_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/sdk"
)

var changed = schemaOf(optional("id", long), optional("n", long), optional("v", text))

var kindOfSign = map[string]sdk.RowKind{"+I": sdk.Insert, "-U": sdk.UpdateBefore, "+U": sdk.UpdateAfter, "-D": sdk.Delete}

// changesOf reads rows such as `+U 1 ? "a"`, where ? is an absent cell.
func changesOf(t *testing.T, lines ...string) sdk.Batch {
	t.Helper()
	b := sdk.Batch{Absent: map[string][]byte{}}
	var rows []string
	for row, line := range lines {
		words := strings.Fields(line)
		b.Kinds = append(b.Kinds, kindOfSign[words[0]])
		var cells []string
		for i, cell := range words[1:] {
			name := changed.Field(i).Name
			if cell != "?" {
				cells = append(cells, fmt.Sprintf("%q:%s", name, cell))
				continue
			}
			if b.Absent[name] == nil {
				b.Absent[name] = make([]byte, len(lines)/8+1)
			}
			bitutil.SetBit(b.Absent[name], row)
		}
		rows = append(rows, "{"+strings.Join(cells, ",")+"}")
	}
	b.Record = record(t, changed, strings.Join(rows, ","))
	return b
}

// through runs changes through a recipe, and writes the result as changesOf reads it,
// without commit times. Each failure follows as "! row: cause".
func through(t *testing.T, r operator.Recipe, lines ...string) (out []string) {
	t.Helper()
	chain, err := r.Compile(changed)
	if err != nil {
		t.Fatal(err)
	}
	result, err := chain.Run(operator.Input{Batch: changesOf(t, lines...), Seq: 100})
	if err != nil {
		t.Fatal(err)
	}
	for row := range int(result.Record.NumRows()) {
		words := []string{"+I"}
		if len(result.Kinds) > 0 {
			words[0] = result.Kinds[row].String()
		}
		for i, column := range result.Record.Columns() {
			switch name := result.Record.ColumnName(i); {
			case name == operator.TimeColumn:
			case result.Absent[name] != nil && bitutil.BitIsSet(result.Absent[name], row):
				words = append(words, "?")
			default:
				words = append(words, strings.Trim(column.ValueStr(row), "()"))
			}
		}
		out = append(out, strings.Join(words, " "))
	}
	for _, f := range result.Failed {
		out = append(out, fmt.Sprintf("! %d: %v", f.Row, f.Err))
	}
	return out
}

func recipe(t *testing.T, keyed *sdk.Keyed, lines ...string) operator.Recipe {
	t.Helper()
	r := operator.Recipe{Dataset: sdk.Dataset{Name: "t"}, Steps: steps(t, lines...), Changes: true, SourceKeys: []string{"id"}, Keyed: keyed}
	if keyed != nil && keyed.DeleteWhen != "" {
		var err error
		if r.DeleteWhen, err = sql.ParseExpr(keyed.DeleteWhen); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func TestWhatBecomesOfChanges(t *testing.T) {
	replica := &sdk.Keyed{}
	topic := func(keyed sdk.Keyed, lines ...string) operator.Recipe {
		keyed.Keys = []string{"id"}
		r := recipe(t, &keyed, lines...)
		r.Changes, r.SourceKeys = false, nil
		return r
	}
	keyless := recipe(t, nil)
	keyless.SourceKeys = nil
	for _, c := range []struct {
		name     string
		recipe   operator.Recipe
		in, want string
	}{
		{"an update out of a filter is a delete", recipe(t, replica, "FILTER n > 5"),
			`+I 1 9 "a"; +U 1 2 "a"; +I 2 2 "b"; -D 3 ? ?`, `+I 1 9 a; -D 1 2 a; -D 3 ? ?`},
		{"a key that moves out of a filter deletes the old key", recipe(t, replica, "FILTER n > 5"), `-U 1 ? ?; +U 2 2 "a"`, `-D 1 ? ?`},
		{"a filter on __op only drops", recipe(t, replica, "FILTER __op <> 'd'"), `+U 1 2 "a"; -D 1 ? ?`, `+U 1 2 a`},
		{"an absent cell passes a SELECT", recipe(t, replica, "SELECT v AS w, id, n + 1 AS m"), `+U 1 2 ?; -D 1 ? ?`, `+U ? 1 3; -D ? 1 ?`},
		{"an absent cell is not computed with", recipe(t, replica, "SELECT id, UPPER(v) AS v"), `+U 1 2 ?`, `! 0: the source did not send column "v"`},
		{"a delete survives an expression", recipe(t, replica, "SELECT id, 6 / n AS q"), `-D 1 0 "a"; -U 2 1 "a"; +U 3 0 "a"`, `-D 1 ?; ! 2: `},
		{"a null key", recipe(t, replica), `+I null 1 "a"; +I 2 1 "a"`, `+I 2 1 a; ! 0: the key column "id" is null or missing`},
		{"a key that the log lacks", recipe(t, &sdk.Keyed{Keys: []string{"n"}}), `-D 1 ? ?`, `! 0: the source did not send the key column "n"`},
		{"deleteWhen", recipe(t, &sdk.Keyed{DeleteWhen: "v = 'gone'"}), `+U 1 1 "gone"; +U 2 1 null`, `-D 1 1 gone; +U 2 1 null`},
		{"opColumn", topic(sdk.Keyed{OpColumn: "v"}, "FILTER n > 0"),
			`+I 1 1 "c"; +I 1 2 "U"; +I 1 null "d"; +I 2 1 "x"; +I 2 1 null`, `+I 1 1; +U 1 2; -D 1 null; ! 3: the opColumn "v" is "x"; ! 4: the opColumn "v" is null`},
		{"a computed opColumn", topic(sdk.Keyed{OpColumn: "op"}, "SELECT id, CASE WHEN n = 0 THEN 'd' ELSE 'u' END AS op"), `+I 1 0 ""; +I 2 1 ""`, `-D 1; +U 2`},
		{"appended", recipe(t, nil), `+I 1 1 "a"; -U 1 1 "a"; +U 1 2 "a"; -U 1 ? ?; +U 2 2 "a"; -D 2 ? ?`,
			`+I 1 1 a c 100; +I 1 2 a u 102; +I 1 null null d 103; +I 2 2 a c 104; +I 2 null null d 105`},
		{"appended without a key", keyless, `-U 1 1 "a"; +U 1 2 "a"`, `+I 1 1 a d 100; +I 1 2 a c 101`},
		{"an appended delete shows nothing that the filter hides", recipe(t, nil, "FILTER n > 5"), `+U 1 2 "private"`, `+I 1 null null d 100`},
		{"an absent cell is not appended as null", recipe(t, nil), `+U 1 2 ?`, `! 0: the source did not send column "v"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := through(t, c.recipe, strings.Split(c.in, "; ")...)
			if !slices.EqualFunc(got, strings.Split(c.want, "; "), func(got, want string) bool {
				return got == want || want[0] == '!' && strings.HasPrefix(got, want)
			}) {
				t.Errorf("got  %s\nwant %s", strings.Join(got, "; "), c.want)
			}
		})
	}
}

func TestWrongKeysAndSettingsAreNamed(t *testing.T) {
	for want, r := range map[string]operator.Recipe{
		`keys: column "idd" is not in t (did you mean "id"?)`: recipe(t, &sdk.Keyed{Keys: []string{"idd"}}),
		`keys: the SELECT leaves out "id"`:                    recipe(t, &sdk.Keyed{}, "SELECT n"),
		`keys: t has no key`:                                  {Dataset: sdk.Dataset{Name: "t"}, Keyed: &sdk.Keyed{}},
		`opColumn: column "op" is not in t`:                   recipe(t, &sdk.Keyed{OpColumn: "op"}),
		`opColumn: column "n" is BIGINT`:                      recipe(t, &sdk.Keyed{OpColumn: "n"}),
		`deleteWhen: `:                                        recipe(t, &sdk.Keyed{DeleteWhen: "gone"}),
		`t has a column __op`:                                 recipe(t, nil, "SELECT id, v AS __op"),
	} {
		if _, err := r.Compile(changed); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// history makes random changes to a table, and logs of them only what is needed.
type history struct {
	*rand.Rand
	needs    sdk.Needs
	fullRows bool
	table    map[int]cells
}

type cells struct{ n, v int }

func (h *history) next() []string {
	id, now := h.IntN(8), cells{h.IntN(10), h.IntN(3)}
	was, exists := h.table[id]
	old := fmt.Sprintf("%d ? ?", id)
	if h.fullRows {
		old = fmt.Sprintf(`%d %d "%d"`, id, was.n, was.v)
	}
	delete(h.table, id)
	if exists && h.IntN(4) == 0 {
		return []string{"-D " + old}
	} else if !exists {
		h.table[id] = now
		return []string{fmt.Sprintf(`+I %d %d "%d"`, id, now.n, now.v)}
	}
	to := h.IntN(8)
	if _, taken := h.table[to]; taken || h.IntN(2) == 0 {
		to = id
	}
	h.table[to] = now
	after := fmt.Sprintf(`+U %d %d "%d"`, to, now.n, now.v)
	if now.v == was.v && !slices.Contains(h.needs.Whole, "v") {
		after = fmt.Sprintf("+U %d %d ?", to, now.n)
	}
	if to != id || h.fullRows && h.needs.Before {
		return []string{"-U " + old, after}
	}
	return []string{after}
}

// replay applies a result's rows, as a keyed sink or a reader of appended changes would.
func replay(t *testing.T, target map[string][]string, rows []string, appended bool) {
	t.Helper()
	var moved []string
	for _, row := range rows {
		words := strings.Fields(row)
		kind, id, values := words[0], words[1], words[2:]
		if kind == "!" {
			t.Fatal(row)
		} else if appended {
			kind, values = map[string]string{"c": "+I", "u": "+U", "d": "-D"}[values[len(values)-2]], values[:len(values)-2]
		}
		was := target[id]
		delete(target, id)
		if moved != nil {
			was, moved = moved, nil
		}
		if kind == "-U" {
			moved = was
		} else if kind != "-D" {
			if i := slices.Index(values, "?"); i >= 0 && was != nil {
				values[i] = was[i]
			}
			target[id] = values
		}
	}
}

func TestATargetStaysEqualToTheQueryOverItsSource(t *testing.T) {
	seeds := uint64(30)
	if os.Getenv("RUNNEL_SOAK") != "" {
		seeds = 3000
	}
	for _, c := range []struct {
		steps []string
		// query returns the row's key and other cells, or "" if it is left out.
		query func(id int, c cells) string
	}{
		{nil, func(id int, c cells) string { return fmt.Sprint(id, c.n, c.v) }},
		{[]string{"SELECT id AS k, n * 2 AS n, v"}, func(id int, c cells) string { return fmt.Sprint(id, c.n*2, c.v) }},
		{[]string{"FILTER n > 4"}, func(id int, c cells) string { return only(c.n > 4, id, c.n, c.v) }},
		{[]string{"FILTER id < 4"}, func(id int, c cells) string { return only(id < 4, id, c.n, c.v) }},
		{[]string{"FILTER n > 2", "SELECT id, n + id AS m, v", "FILTER m < 10", "FILTER v <> '1'"},
			func(id int, c cells) string { return only(c.n > 2 && c.n+id < 10 && c.v != 1, id, c.n+id, c.v) }},
	} {
		for seed := range seeds {
			r := recipe(t, []*sdk.Keyed{nil, {}, {History: true}}[seed%3], c.steps...)
			needs, err := r.Needs(changed)
			if err != nil {
				t.Fatal(err)
			}
			h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), needs: needs, fullRows: seed%2 == 0, table: map[int]cells{}}
			target := map[string][]string{}
			for range 10 {
				var batch []string
				for range 1 + h.IntN(40) {
					batch = append(batch, h.next()...)
				}
				replay(t, target, through(t, r, batch...), r.Keyed == nil)
				want := map[string][]string{}
				for id, row := range h.table {
					if words := strings.Fields(c.query(id, row)); len(words) > 0 {
						want[words[0]] = words[1:]
					}
				}
				if !maps.EqualFunc(target, want, slices.Equal) {
					t.Fatalf("%q, seed %d, after %q:\n got %v\nwant %v", c.steps, seed, batch, target, want)
				}
			}
		}
	}
}

func only(holds bool, values ...any) string {
	if !holds {
		return ""
	}
	return fmt.Sprint(values...)
}
