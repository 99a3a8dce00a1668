package jdbc

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// A server is a database, reached through its own client.
type server struct {
	name, url string
	// ca is the file of the authority that MySQL has made for itself.
	ca string
	// run takes standard SQL. It returns a line for each row, with | between the values.
	run func(statements string) (string, error)
	// asJSON returns a table's rows as lines of JSON.
	asJSON func(table string) (string, error)
}

func client(program, statements string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	var problems strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stderr = testbed.Env(), strings.NewReader(statements), &problems
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &problems)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

func startPostgres(t *testing.T) *server {
	s, psql := &server{url: testbed.Postgres(t)}, testbed.Tool(t, "psql")
	s.run = func(statements string) (string, error) {
		return client(psql, statements, "-XAtq", "-v", "ON_ERROR_STOP=1", "-P", "null=NULL", s.url)
	}
	s.asJSON = func(table string) (string, error) {
		return s.run(`SELECT format('SELECT to_json(t) FROM %s t', name) FROM to_regclass('` + table + `') name WHERE name IS NOT NULL \gexec`)
	}
	return s
}

// objects builds the query for a table's rows from a list of its columns as name|type.
func (s *server) objects(table, listColumns string, values map[string]string) (string, error) {
	columns, err := s.run(listColumns)
	if columns == "" {
		return "", err
	}
	var pairs []string
	for column := range strings.SplitSeq(columns, "\n") {
		name, kind, _ := strings.Cut(column, "|")
		value := `"` + name + `"`
		if pattern, ok := values[kind]; ok {
			value = strings.ReplaceAll(pattern, "@", value)
		}
		pairs = append(pairs, "'"+name+"', "+value)
	}
	return s.run("SELECT json_object(" + strings.Join(pairs, ", ") + ") FROM " + table)
}

func mysqlServer(my *testbed.MySQLServer) *server {
	s := &server{url: my.URL("test"), ca: filepath.Join(my.Dir, "ca.pem")}
	s.run = func(statements string) (string, error) {
		out, err := my.Query("test", "SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES';"+statements)
		return strings.ReplaceAll(out, "\t", "|"), err
	}
	s.asJSON = func(table string) (string, error) {
		return s.objects(table, "SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = 'test' AND table_name = '"+table+"'",
			map[string]string{"longblob": `CONCAT('\x', HEX(@))`, "longtext": "CONVERT(@ USING utf8mb4)", "float": "@ + 0e0", "decimal": "CAST(@ AS CHAR)"})
	}
	return s
}

var doubleBits = regexp.MustCompile(`"bits ([0-9A-F]{16})"`)

func startSQLite(t *testing.T) *server {
	path, sqlite3 := filepath.Join(t.TempDir(), "a shop.db"), testbed.Tool(t, "sqlite3")
	s := &server{url: "jdbc:sqlite:" + path}
	s.run = func(statements string) (string, error) {
		return client(sqlite3, statements, "-bail", "-nullvalue", "NULL", "-cmd", ".timeout 60000", path)
	}
	s.asJSON = func(table string) (string, error) {
		// sqlite3 does not print all of a double's digits.
		out, err := s.objects(table, "SELECT name, type FROM pragma_table_info('"+table+"')",
			map[string]string{"BLOB": `iif(@ IS NULL, NULL, '\x' || hex(@))`, "REAL": "iif(@ IS NULL, NULL, 'bits ' || hex(ieee754_to_blob(@)))"})
		return doubleBits.ReplaceAllStringFunc(out, func(quoted string) string {
			bits, _ := hex.DecodeString(doubleBits.FindStringSubmatch(quoted)[1])
			return fmt.Sprint(math.Float64frombits(binary.BigEndian.Uint64(bits)))
		}), err
	}
	s.sql(t, "PRAGMA journal_mode = wal")
	return s
}

func (s *server) is(names ...string) bool { return strings.Contains(strings.Join(names, " "), s.name) }

func (s *server) sql(t testing.TB, statements string) string {
	t.Helper()
	out, err := s.run(statements)
	if err != nil {
		t.Fatalf("%.200s: %v", statements, err)
	}
	return out
}

// want compares a query's rows, which have spaces between them.
func (s *server) want(t testing.TB, query, want string) {
	t.Helper()
	if got := strings.ReplaceAll(s.sql(t, query), "\n", " "); got != want {
		t.Errorf("%s gives %.500q, want %.500q", query, got, want)
	}
}
