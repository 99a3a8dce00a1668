package e2e

import (
	_ "embed"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

//go:embed rollback.py
var rollbackScript string

func TestAReplicaThatMissedChangesIsReloaded(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(twoTables)
	p.runUntilIdle()
	p.set("sink", obj{"table": "ice.elsewhere.{dataset}"})
	db.sql(`UPDATE a SET n = 0 WHERE id = 1; DELETE FROM a WHERE id = 2; INSERT INTO a VALUES (6, 6)`)
	p.runUntilIdle()
	p.set("sink", obj{"table": "ice.db.{dataset}"})
	p.runUntilIdle()
	db.wantReplicas(p.catalog(), "a", "b")

	testbed.Python(t, rollbackScript, p.dataDir, "db.a")
	p.runUntilIdle()
	db.wantReplicas(p.catalog(), "a")
	wantCounts(t, p.runUntilIdle(), 0, nil)
}

func TestEditedWriteSettingsReloadOrAreRefused(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)`)
	write := func(settings obj) { p.set("sink", obj{"write": with(obj{"mode": "cdc"}, settings)}) }
	refused := func(words ...string) {
		t.Helper()
		run := p.start("--until-idle")
		run.wantExit(2)
		wantWords(t, run.stderr(), words...)
	}
	p.runUntilIdle()
	write(obj{"delete": "soft"})
	p.runUntilIdle()
	db.sql(`DELETE FROM t WHERE id = 2`)
	p.runUntilIdle()
	wantSame(t, "flags", column(p.read("t"), "is_deleted"), []string{"false", "true"})
	write(nil)
	p.runUntilIdle()
	wantSame(t, "ids", column(p.read("t"), "id"), []string{"1"})

	write(obj{"scd": obj{"type": 2}})
	refused("is_current", "use a new table")
	p.set("sink", obj{"table": "ice.history.{dataset}"})
	p.runUntilIdle()
	wantWords(t, p.output("flows", "show", flowName), "diverged", "resnapshot")
	p.output("flows", "resnapshot", flowName)
	p.runUntilIdle()
	p.output("flows", "verify", flowName)
	write(nil)
	refused("holds a history")
}

func TestWhatBreaksOneTableWhileTheFlowIsStoppedParksOnlyThat(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(twoTables)
	p.spec["operations"] = []obj{operation("FILTER", "n > 0")}
	p.runUntilIdle()
	db.sql(`ALTER TABLE b DROP n; CREATE TABLE "x/y" (id int PRIMARY KEY, n int); INSERT INTO a VALUES (6, 6)`)
	run := p.start("--until-idle")
	run.wantExit(1)
	wantWords(t, run.status().ErrorMessage, "public.b is parked", "public.x/y is parked")
	db.wantReplicas(p.catalog(), "a")

	p.spec["datasets"] = obj{"public.x/y": obj{"table": "ice.db.xy"}, "public.b": obj{"operations": []obj{operation("FILTER", "id > 0")}}}
	p.runUntilIdle()
	p.output("flows", "verify", flowName)
}
