package e2e

import "testing"

func TestRowsThatCanNeverBeCommittedGoToTheRejects(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.writeKafka(1, obj{"keyField": "id", "transactional": true})
	keyless := []string{`{"key":1}`, `{"key":2}`}
	p.put("1.jsonl", keyless...)
	for range 2 {
		run := p.start("--until-idle")
		run.wantExit(2)
		wantWords(t, run.stderr(), `column "id" is not in input`, "--reject-uncommitted")
		p.spec["operations"] = []obj{operation("SELECT", "key AS id")}
	}

	p.put("2.jsonl", `{"key":3}`)
	p.runUntilIdle("--reject-uncommitted")
	wantSame(t, "rejects", payloads(p.rejects()), keyless)
	p.start("--until-idle", "--reject-uncommitted").wantExit(1)
	wantCounts(t, p.runUntilIdle(), 0, nil)
	wantTopic(t, broker, sinkTopic, `3={"id":3}`)
}
