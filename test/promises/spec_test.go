package promises

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/core/flow"
)

const (
	shortForm = "source: {type: any}\nsink: {type: any}\n"
	// unknown is like no key or value, so the parser lists those that it knows in its place.
	unknown = "0000000000"
)

var knownWords = regexp.MustCompile(`^[^\n]* \(known: (.*)\)$`)

func parseSpec(text string) (*flow.Spec, error) {
	return flow.Parse([]byte(text), flow.Options{File: "promised.yaml"})
}

func TestTheFlowSpecKeepsItsKeys(t *testing.T) {
	between := func(node string) string {
		return "nodes: [{id: a, type: any}, {id: b, inputs: a, " + node + "}, {id: c, inputs: b, type: any}]"
	}
	var facts []string
	for subject, spec := range map[string]string{
		"":                           shortForm + "'?': 1",
		"startFrom may be ":          shortForm + "startFrom: '?'",
		"rejectLog.":                 shortForm + "rejectLog: {'?': 1}",
		"rejectLog.whenFull may be ": shortForm + "rejectLog: {whenFull: '?'}",
		"connections[].":             shortForm + "connections: [{id: a, type: any, '?': 1}]",
		"catalogs[].":                shortForm + "catalogs: [{name: a, config: {}, '?': 1}]",
		"operations[].":              shortForm + "operations: [{type: FILTER, value: a, '?': 1}]",
		"operations[].type may be ":  shortForm + "operations: [{type: '?', value: a}]",
		"nodes[operation].":          between("type: FILTER, value: a, '?': 1"),
		"nodes[custom].":             between("type: sql-processor, sql: a, '?': 1"),
	} {
		_, err := parseSpec(strings.Replace(spec, "?", unknown, 1))
		known := knownWords.FindStringSubmatch(fmt.Sprint(err))
		if known == nil {
			t.Fatalf("%s\nmust have one problem, which lists what is known, and has: %v", spec, err)
		}
		for word := range strings.SplitSeq(known[1], ", ") {
			facts = append(facts, subject+word)
		}
	}
	s, err := parseSpec(shortForm)
	must(t, err)
	for key, value := range map[string]any{
		"checkpointIntervalMs": s.CheckpointInterval.Milliseconds(), "checkpointTimeoutMs": s.CheckpointTimeout.Milliseconds(),
		"commitRowThreshold": s.FlushRows, "maxRetries": s.MaxRetries, "memoryMb": s.MemoryBytes >> 20, "rejectLog.maxMb": s.RejectLogBytes >> 20,
	} {
		facts = append(facts, fmt.Sprint(key, " defaults to ", value))
	}
	for _, plugin := range []string{"elasticsearch", "iceberg", "mysql", "postgres", "rest", "sqlserver"} {
		for _, spelling := range flow.SpellingsOf(plugin) {
			facts = append(facts, "type "+spelling+" means "+plugin)
		}
	}
	wantKept(t, "spec.txt", facts)
}

// No list has the types of custom nodes, or the keys that the hub takes from among a connector's.
func TestTheFlowSpecKeepsWhatTheHubReadsOfANode(t *testing.T) {
	const connections = "connections: [{id: own, type: any}, {id: db, type: jdbc}]\n"
	for _, text := range []string{
		connections + "source: {type: any, connectionId: own, eventTime: at, maxOutOfOrdernessMs: 1}\nsink: {type: any}",
		connections + "source: {type: cdc, connector: any, connectionId: db}\nsink: {type: any}\ndatasets: {a: {operations: []}}",
		`nodes:
- {id: a, type: sql-source, sql: "CREATE TABLE a (n INT) WITH ('connector' = 'any')"}
- {id: b, type: sql-processor, inputs: a, sql: CREATE VIEW v AS SELECT n FROM a}
- {id: c, type: sql-destination, inputs: b, sql: "CREATE TABLE c (n INT) WITH ('connector' = 'any')"}
- {id: d, type: any, inputs: [b], description: plain}`,
	} {
		s, err := parseSpec(text)
		must(t, err)
		for _, n := range s.Nodes() {
			_, err := n.Bind([]byte(`{"type": "object", "properties": {}, "additionalProperties": false}`), "")
			must(t, err)
		}
	}
}
