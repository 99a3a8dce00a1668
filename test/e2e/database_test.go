package e2e

import (
	_ "embed"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

var (
	//go:embed replica.py
	replicaScript string
	//go:embed rewrite.py
	rewriteScript string
	//go:embed plant.py
	plantScript string
)

// A database is a PostgreSQL server, reached through its own programs.
type database struct {
	t      *testing.T
	server *testbed.PostgresServer
	URL    string
}

// readPostgres starts a server, runs setup, and makes the flow keep a replica of
// each of its tables in ice.db.
func (p *project) readPostgres(setup string) *database {
	p.t.Helper()
	server := testbed.StartPostgres(p.t)
	db := &database{p.t, server, server.URL("postgres")}
	db.sql(setup)
	p.spec["source"] = obj{"type": "cdc", "connector": "postgres", "url": db.URL, "tables": []string{"public.%"}}
	p.spec["sink"] = with(table("ice.db.{dataset}"), obj{"write": obj{"mode": "cdc"}})
	return db
}

func (db *database) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(db.t.Context(), testbed.Tool(db.t, name), append(args, db.URL)...)
	cmd.Env = testbed.Env()
	return cmd
}

// sql runs statements, each in its own transaction unless they begin one, and returns their rows.
func (db *database) sql(statements string) string {
	db.t.Helper()
	psql := db.command("psql", "-XAtq", "-v", "ON_ERROR_STOP=1")
	psql.Stdin = strings.NewReader(statements)
	out, err := psql.CombinedOutput()
	if err != nil {
		db.t.Fatalf("psql: %v\n%s", err, out)
	}
	return strings.TrimSpace(string(out))
}

// wantReplicas has Python compare tables of the namespace db with their sources.
func (db *database) wantReplicas(catalog testbed.Catalog, tables ...string) {
	db.t.Helper()
	out := testbed.Python(db.t, replicaScript, append([]string{db.URL, catalog.Name, toJSON(catalog.PyIceberg), "db"}, tables...)...)
	if strings.Count(out, "\n") != len(tables) {
		db.t.Fatalf("of %v, only these were compared:\n%s", tables, out)
	}
	db.t.Logf("equal: %s", strings.ReplaceAll(strings.TrimSpace(out), "\n", ", "))
}

func (p *project) catalog() testbed.Catalog { return testbed.EmbeddedCatalog(p.dataDir) }

// read reads a table of the namespace db with PyIceberg.
func (p *project) read(name string) *testbed.Table {
	p.t.Helper()
	return testbed.ReadIceberg(p.t, p.catalog(), "db."+name)
}

// A flow is what runnel flows show --json prints.
type flow struct {
	status
	RetainedBytes *int64
	Datasets      []dataset
}

type dataset struct{ Name, State, Message string }

func (p *project) show() (f flow) {
	p.t.Helper()
	must(p.t, json.Unmarshal([]byte(p.output("flows", "show", flowName, "--json")), &f))
	return f
}

// awaitState waits until a table of the running flow is in a state, and returns its message.
func (p *project) awaitState(run *command, table, state string) (message string) {
	p.t.Helper()
	run.awaitLog("running: ")
	run.await(table+" to be "+state, func() bool {
		for _, d := range p.show().Datasets {
			if d.Name == table && d.State == state {
				message = d.Message
				return true
			}
		}
		return false
	})
	return message
}

// awaitQuery waits until a query gives these CSV lines below its header, while run goes on.
func (p *project) awaitQuery(run *command, query, want string) {
	p.t.Helper()
	run.awaitLog("running: ")
	run.await(query+" to give "+want, func() bool {
		c := p.launch("sql", query, "--flow", flowFile, "--format", "csv")
		failed := c.wait() != 0
		_, rows, _ := strings.Cut(c.stdout.String(), "\n")
		return !failed && strings.TrimSpace(rows) == want
	})
}
