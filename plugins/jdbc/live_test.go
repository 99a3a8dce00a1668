package jdbc

import (
	"database/sql"
	"errors"
	"os"
	"strings"
	"testing"
)

// TestLive runs the common cases on the servers that the test bed lacks. Each variable holds the native
// URL of an empty database or schema, where the tables are left.
func TestLive(t *testing.T) {
	for name, variable := range map[string]string{"sqlserver": "RUNNEL_SQLSERVER_URL", "oracle": "RUNNEL_ORACLE_URL"} {
		if url := os.Getenv(variable); url == "" {
			t.Logf("%s is not set, so only the stand-in is tested", variable)
		} else {
			t.Run(name, func(t *testing.T) {
				db, err := sql.Open(name, url)
				must(t, err)
				defer db.Close()
				(&server{name: name, url: url, run: func(statement string) (string, error) { return runWith(db, statement) }}).testCases(t)
			})
		}
	}
}

func runWith(db *sql.DB, statement string) (string, error) {
	if !strings.HasPrefix(statement, "SELECT") {
		_, err := db.Exec(statement)
		return "", err
	}
	rows, err := db.Query(statement)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	values, err := rows.Columns()
	places := make([]any, len(values))
	for i := range values {
		places[i] = &values[i]
	}
	var lines []string
	for err == nil && rows.Next() {
		err = rows.Scan(places...)
		lines = append(lines, strings.Join(values, "|"))
	}
	return strings.Join(lines, "\n"), errors.Join(err, rows.Err())
}
