package flow

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/core/state"
)

func document(t *testing.T, text string) Document {
	t.Helper()
	d, err := ReadDocument([]byte(text), Options{File: "spec"})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestSecretsAreMaskedAndComeBack(t *testing.T) {
	const stored = `
source: {url: "postgres://app:hunter22@db/shop", pin: 0123, schema: {password: STRING}, properties: {sasl.jaas.config: 'x password="p1";'}}
operations: [{type: FILTER, value: "password = 'x'"}]
datasets: {secrets: {table: ice.a.b}}
connections: [{id: a, properties: {password: first}}, {id: b, properties: {password: second}}]`
	d := document(t, stored)
	d.top.get("source").get("pin").secret = true
	shown := string(d.Shown())
	want := `{"source":{"url":"postgres://app:***@db/shop","pin":"***","schema":{"password":"STRING"},"properties":{"sasl.jaas.config":"***"}},` +
		`"operations":[{"type":"FILTER","value":"password = 'x'"}],"datasets":{"secrets":{"table":"ice.a.b"}},` +
		`"connections":[{"id":"a","properties":{"password":"***"}},{"id":"b","properties":{"password":"***"}}]}`
	if shown != want {
		t.Fatalf("shown as\n%s, want\n%s", shown, want)
	}

	edited := document(t, strings.NewReplacer(`"id":"a"`, `"id":"b"`, `"id":"b"`, `"id":"a"`, "@db/", "@db2/").Replace(shown))
	if err := edited.Unmask(document(t, stored)); err != nil {
		t.Fatal(err)
	}
	for _, kept := range []string{"app:hunter22@db2/", `"pin":"0123"`, `{"id":"b","properties":{"password":"second"}},{"id":"a"`} {
		if !bytes.Contains(edited.JSON(), []byte(kept)) {
			t.Errorf("%s lacks %s", edited.JSON(), kept)
		}
	}
	if changes := fmt.Sprintf("%s", edited.Diff(d)); strings.Contains(changes, "hunter22") || strings.Contains(changes, "first") || !strings.Contains(changes, "@db2/") {
		t.Errorf("the changes are %s", changes)
	}
	err := document(t, `{sink: {password: "***", url: "x://u:***@h"}}`).Unmask(d)
	if problems, _ := err.(Problems); len(problems) != 2 { //nolint:errorlint // it is not wrapped
		t.Errorf("masks with nothing stored give %v", err)
	}
}

func TestFlatConfigBecomesASpec(t *testing.T) {
	for flat, want := range map[string]string{
		`{"source.kafka.topic": "t", "source.kafka.group.id": "g", "sink.table": "ice.a.b", "sink.write.mode": "cdc", "rejectLog.maxMb": 1}`: `{"source":{"type":"kafka","topic":"t","group.id":"g"},"sink":{"table":"ice.a.b","write.mode":"cdc"},"rejectLog":{"maxMb":1}}`,
		`{"source.s3.endpoint": "e", "source.type": "file", "source.file.path": "p"}`:                                                        `{"source":{"type":"file","s3.endpoint":"e","path":"p"}}`,
		`{"source": {"type": "file", "s3.region": "r"}, "source.path": "p"}`:                                                                 `{"source":{"type":"file","s3.region":"r","path":"p"}}`,
		`{"source.topic": "a", "source.kafka.topic": "b"}`:                                                                                   "source.kafka.topic: is set by another key too",
		`{"sink": "x", "sink.type": "y"}`:                                                                                                    "sink.type: is set by another key too",
	} {
		spec, err := Unflatten(document(t, flat), nil)
		if got := fmt.Sprint(err); err == nil && string(spec.JSON()) != want || err != nil && !strings.Contains(got, want) {
			t.Errorf("%s gives %s (%v), want %s", flat, spec.JSON(), err, want)
		}
	}
}

// What is exported, in either form, is applied as the same document; and so is what is shown, once unmasked.
func FuzzDocumentsReadBack(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, "1", 1.50, 1e400, true, "true", null, "", [], {}, [[1], {"b": [2]}]], "": "no", "<<": {"x": 1}, "k: ": " #x"}`,
		"a: 0123\nb: '${HOME} $${X} $$${Y}'\nc: |\n  two\n  lines\nd: [~, é, \"\\u2028\\U0001F600\\t\\0\"]\nsource.kafka.x: 1",
		`{password: p, url: "x://u:pw@h?password=abc", l: [{id: 1, token: t}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ReadDocument([]byte(text), Options{File: "f.yaml"})
		if err != nil || len(d.JSON()) > MaxBytes/4 {
			return
		}
		want := string(d.JSON())
		_, _ = Unflatten(document(t, want), nil)
		escaped := document(t, want).Escaped()
		for _, form := range [][]byte{escaped.JSON(), escaped.YAML()} {
			back, err := ReadDocument(form, Options{File: "f.yaml", Env: func(string) (string, bool) { return "", false }})
			if err != nil || string(back.JSON()) != want {
				t.Fatalf("%s\nwas written as\n%s\nand read as %v", want, form, fmt.Sprint(err, " ", string(orEmpty(back).JSON())))
			}
		}
		shown := document(t, string(d.Shown()))
		if err := shown.Unmask(d); !strings.Contains(want, "*") && (err != nil || len(shown.Diff(d)) > 0) {
			t.Fatalf("%s\nwas shown as\n%s\nand came back as %s (%v)", want, d.Shown(), shown.JSON(), err)
		}
	})
}

func orEmpty(d Document) Document {
	if d.top == nil {
		return Document{&value{}}
	}
	return d
}

func TestASavedSpecKeepsItsConnectionOnceThatNameIsRegistered(t *testing.T) {
	text := []byte("source: {type: kafka, connectionId: prod}\nsink: {type: console}\nconnections: [{id: prod, type: kafka, properties: {host: own}}]")
	opts := Options{File: "f.yaml", Confined: true}
	saved, err := Parse(text, opts)
	if err != nil {
		t.Fatal(err)
	}
	opts.Registry = []Registered{{Kind: state.Connection, Name: "prod", Type: "kafka", Properties: document(t, "{host: shared, password: theirs}")}}
	if _, err := Parse(text, opts); !strings.Contains(fmt.Sprint(err), `the server has a connection "prod"`) {
		t.Errorf("a new spec gives %v", err)
	}
	again, err := saved.Origin.Parse(opts)
	if err != nil {
		t.Fatal(err)
	}
	bound, err := again.Source.Bind([]byte(`{"type": "object"}`), "")
	if err != nil || string(bound.JSON) != `{"host":"own"}` || len(bound.Uses) > 0 {
		t.Errorf("the source has %s, and uses %v (%v)", bound.JSON, bound.Uses, err)
	}
}
