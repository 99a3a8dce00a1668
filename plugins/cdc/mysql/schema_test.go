package mysql

import (
	"fmt"

	"github.com/runnelhq/runnel/plugins/cdc/internal/capture"
	"github.com/runnelhq/runnel/plugins/cdc/internal/cdctest"
	"github.com/runnelhq/runnel/sdk"
)

var schemaCases = map[string]func(*db){
	"my-online-ddl": onlineDDL, "pg-add-column-default": addedDefault, "alterations": alterations, "quick changes": quickChanges, "tables come and go": comeAndGo,
	"rewritten values": rewritten, "unlogged": unlogged, "restored": restored, "rebuilt": rebuilt, "two-phase alter": twoPhaseAlter, "sequence": sequence,
	"blackhole": blackhole,
}

func onlineDDL(d *db) {
	d.exec("CREATE TABLE t (id int PRIMARY KEY, v text)")
	replica, history := d.synced("%"), d.appending("%")
	history.Sync()
	d.exec("INSERT INTO t VALUES (1, 'a')", "CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho ADD c INT AFTER id", "INSERT INTO _t_gho (id, v) SELECT id, v FROM t",
		"RENAME /* gh-ost */ TABLE t TO _t_del, _t_gho TO t", "DROP TABLE _t_del", "INSERT INTO t VALUES (2, 7, 'b')")
	replica.Sync().Want("t", "1|NULL|a", "2|7|b")
	if history.Sync().WantLog("t", "+I 1|a", "+I 2|7|b"); len(history.Statuses) != 1 || len(replica.Statuses) != 1 {
		d.t.Errorf("the flows have the tables %v and %v", history.Statuses, replica.Statuses)
	}
}

func addedDefault(d *db) {
	d.exec("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	replica, history := d.synced("t"), d.appending("t")
	history.Sync()
	d.exec("ALTER TABLE t ADD c int NOT NULL DEFAULT 11", "INSERT INTO t (id, c) VALUES (2, 22)")
	replica.Sync().Want("t", "1|11", "2|22")
	history.Sync().WantLog("t", "r 1", "+I 2|22")
	history.WantStatus("t", sdk.Streaming, true, "added with a default", "resnapshot")
}

// alterations must leave a running replica equal, and load it again only where the rows have changed.
func alterations(d *db) {
	d.exec("CREATE TABLE t (id int PRIMARY KEY, a int, b decimal(5,2), e enum('x','y'), p int) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (2), PARTITION high VALUES LESS THAN MAXVALUE)",
		"INSERT INTO t VALUES (1, 1, 1.25, 'x', 1), (2, 2, 2.25, 'y', 2)")
	f := d.flow("t")
	r := f.Start().CatchUp()
	for _, step := range []struct {
		statement string
		loads     int
	}{
		{"ALTER TABLE t ADD n text FIRST, ADD INDEX (a)", 0}, {"ALTER TABLE t MODIFY a bigint, MODIFY e enum('w','y','x')", 0}, {"CREATE TABLE IF NOT EXISTS t (id int)", 0},
		{"ALTER TABLE t MODIFY b decimal(5,1)", 1}, {"ALTER TABLE t DROP p, ADD p int", 1}, {"ALTER TABLE t CHANGE a z bigint", 1}, {"ALTER TABLE t TRUNCATE PARTITION low", 1},
	} {
		before := f.Target("t").Loads
		d.exec(step.statement, "UPDATE t SET b = b + 1 WHERE id = 2")
		r.CatchUp()
		if f.Want("t", d.rows("SELECT * FROM t")...); min(f.Target("t").Loads-before, 1) != step.loads {
			d.t.Errorf("%s has made %d loads", step.statement, f.Target("t").Loads-before)
		}
	}
}

// quickChanges has rows whose columns the catalog no longer knows.
func quickChanges(d *db) {
	d.exec("CREATE TABLE t (id int PRIMARY KEY) CHARACTER SET latin1")
	replica, history := d.synced("t"), d.appending("t")
	history.Sync()
	var want []string
	for i, step := range [][2]string{
		{"ALTER TABLE t ADD a int, ADD b int unsigned COMMENT 'first' AFTER id", "4294967295, -1"},
		{"ALTER TABLE t ADD (e enum('it''s ', 'é'), v varchar(3)), ADD u text COLLATE utf8mb4_bin, DROP a", "1, 'é', '€', '😀'"},
		{"CREATE UNIQUE INDEX i ON t (b)", "2, 1, '€', '😀'"},
		{"ALTER TABLE t CHANGE b v decimal(12,1) zerofill AFTER u, CHANGE v b varbinary(4), MODIFY e set('x', 'it''s', 'é')", "'x,é', NULL, '😀', NULL"},
		{"DROP INDEX i ON t", "'', NULL, '', NULL"},
	} {
		d.exec(step[0], fmt.Sprintf("INSERT INTO t VALUES (%d, %s)", i, step[1]))
		want = append(want, "+I "+d.get(fmt.Sprint("SELECT * FROM t WHERE id = ", i)))
	}
	d.exec("ALTER TABLE t CHARACTER SET utf8mb4", "ALTER TABLE t ADD w text", "INSERT INTO t (id, w) VALUES (8, 'é')", "ALTER TABLE t DROP b, DROP v", "INSERT INTO t (id) VALUES (9)")
	replica.Sync().Want("t", d.rows("SELECT * FROM t")...)
	if history.Sync(); d.namesColumns() {
		want = append(want, "+I 8|NULL|NULL|NULL|NULL|é")
	}
	history.WantLog("t", append(want, "+I 9|NULL|NULL|NULL")...)
	history.WantStatus("t", sdk.Streaming, true)
}

// twoPhaseAlter has one that fails, and one that must not be followed twice.
func twoPhaseAlter(d *db) {
	if _, err := d.try("SET SESSION binlog_alter_two_phase = ON"); err != nil {
		d.t.Skip("only MariaDB has that, from 10.8")
	}
	d.exec("CREATE TABLE t (id int PRIMARY KEY, a int, b int)", "INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)")
	f := d.appending("t")
	f.Sync()
	if _, err := d.try("ALTER TABLE t MODIFY a int AFTER b, ADD UNIQUE (a)"); err == nil {
		d.t.Fatal("the ALTER has not failed")
	}
	d.exec("INSERT INTO t VALUES (3, 10, 20)", "ALTER TABLE t ADD c int", "INSERT INTO t VALUES (4, 10, 20, 30)", "ALTER TABLE t ADD e int")
	f.Sync().WantLog("t", "r 1|0|0", "r 2|0|0", "+I 3|10|20", "+I 4|10|20|30")
	f.WantStatus("t", sdk.Streaming, false)
}

// sequence has a wildcard match one, and a table that looks like it in the log.
func sequence(d *db) {
	if !d.isMariaDB() {
		d.t.Skip("it has none")
	}
	d.exec("CREATE SEQUENCE s", "CREATE TABLE t (id bigint PRIMARY KEY, b bigint, c bigint, d bigint, e bigint, f bigint, g tinyint, h bigint)")
	f := d.flow("%")
	f.Settings["snapshot"] = "never"
	f.Sync()
	d.exec("INSERT INTO t VALUES (NEXTVAL(s), 2, 3, 4, 5, 6, 7, 8)")
	if f.Sync().WantLog("t", "+I 1|2|3|4|5|6|7|8"); len(f.Statuses) != 1 {
		d.t.Errorf("the flow has the tables %v", f.Statuses)
	}
}

func blackhole(d *db) {
	if d.isMariaDB() {
		d.t.Skip("it has that engine only as a plugin")
	}
	d.exec("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	f := d.synced("t")
	d.exec("ALTER TABLE t ENGINE = BLACKHOLE")
	f.Sync().Want("t")
	f.WantStatus("t", sdk.Streaming, false, "BLACKHOLE")
}

func comeAndGo(d *db) {
	const odd = "`w.it's ``é`"
	d.exec("CREATE TABLE named (id int PRIMARY KEY)", "CREATE TABLE w1 (id int PRIMARY KEY)")
	f := d.synced("named", "w%")
	d.exec("INSERT INTO named VALUES (1)", "INSERT INTO w1 VALUES (1)", "DROP TABLE named, w1", "CREATE TABLE "+odd+" (`a b` varchar(3) PRIMARY KEY)", "INSERT INTO "+odd+" VALUES ('x')")
	f.Sync().Want("named", "1")
	f.Want("w1", "1")
	f.Want("w.it's `é", "x")
	f.WantStatus("named", sdk.Parked, false, "does not exist")
	f.WantStatus("w1", sdk.Removed, false)

	d.exec("CREATE TABLE named (id int PRIMARY KEY)", "INSERT INTO named VALUES (2)", "SET NAMES latin1", "TRUNCATE `w.it's ``\xe9`")
	f.Sync().Want("named", "2")
	f.Want("w.it's `é")
}

// rewritten has the server change values with no more than an ALTER in the log.
func rewritten(d *db) {
	type step struct {
		was, value, now string
		reloads         bool
	}
	steps := []step{
		{"varchar(5)", "'a '", "MODIFY v char(5)", true}, {"varchar(5)", "'a  '", "MODIFY v varchar(2)", true}, {"varchar(5)", "'NEW'", "MODIFY v enum('new')", true},
		{"binary(2)", "'a'", "MODIFY v binary(4)", true}, {"int", "24", "MODIFY v year", true}, {"int UNIQUE", "0", "MODIFY v int AUTO_INCREMENT", true},
		{"text", `'{"a":1}'`, "MODIFY v json", true}, {"double", "1.25", "MODIFY v double(5,1)", true}, {"int", "1", "ADD COLUMN period int NOT NULL DEFAULT 7", true},
		{"time", "'12:00:00'", "MODIFY v bigint", true}, {"int", "120000", "MODIFY v time", true}, {"bit(8)", "65", "MODIFY v varbinary(9)", true},
		{"text", "'007'", "MODIFY v decimal(50,0)", true}, {"decimal(5,2)", "1.5", "MODIFY v decimal(9,2)", false}, {"time", "'12:00:00'", "MODIFY v time NOT NULL", false},
		{"varchar(5)", "'a '", "MODIFY v varchar(50) NOT NULL", false}, {"enum('a')", "'a'", "CHANGE v v enum('b', 'a')", false},
		{"int AUTO_INCREMENT UNIQUE", "1", "MODIFY v bigint AUTO_INCREMENT", false}, {"binary(2)", "'a'", "MODIFY v binary(2) COMMENT 'c'", false},
	}
	for i, s := range steps {
		d.exec(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, v %s)", i, s.was), fmt.Sprintf("INSERT INTO t%d VALUES (1, %s)", i, s.value))
	}
	f := d.synced("%")
	d.exec("SET sql_mode = ''")
	for i, s := range steps {
		d.exec(fmt.Sprintf("ALTER TABLE t%d %s", i, s.now))
	}
	f.Sync()
	now := d.synced("%")
	for i, s := range steps {
		name := fmt.Sprint("t", i)
		if f.Want(name, now.Replica(name)...); (f.Target(name).Loads > 1) != s.reloads {
			d.t.Errorf("%+v has made %d loads", s, f.Target(name).Loads)
		}
	}
}

// unlogged has ALTERs that the flow does not see.
func unlogged(d *db) {
	d.exec("CREATE TABLE a (id int PRIMARY KEY, s enum('new', 'paid'))", "CREATE TABLE b LIKE a")
	f := d.synced("a", "b")
	f.Settings["tables"] = []string{"a"}
	d.exec("ALTER TABLE b MODIFY s enum('draft', 'new', 'paid')", "SET sql_log_bin = 0", "ALTER TABLE a CHANGE s z enum('draft', 'new', 'paid')", "SET sql_log_bin = 1")
	f.Sync().Settings["tables"] = []string{"a", "b"}
	for id := range 3 {
		f.Sync()
		d.exec(fmt.Sprintf("INSERT INTO a VALUES (%d, 'new')", id), fmt.Sprintf("INSERT INTO b VALUES (%d, 'new')", id))
	}
	f.Sync().Want("a", "0|new", "1|new", "2|new")
	if f.Want("b", "0|new", "1|new", "2|new"); f.Target("a").Loads > 3 {
		d.t.Errorf("the table has been loaded %d times", f.Target("a").Loads)
	}
}

// restored has all tables go and come back, as a dump does it.
func restored(d *db) {
	create := []string{"CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)"}
	d.exec(append(create, "INSERT INTO t VALUES (2)")...)
	replica, history, changes := d.flow("%"), d.appending("t"), d.flow("%")
	changes.Settings["snapshot"] = "never"
	runs := []*cdctest.Run{replica.Start().CatchUp(), history.Start().CatchUp(), changes.Start().CatchUp()}
	for _, statements := range [][]string{{"DROP DATABASE " + d.name}, append([]string{"CREATE DATABASE " + d.name, "USE " + d.name}, create...)} {
		d.exec(statements...)
		for _, r := range runs {
			r.CatchUp()
		}
	}
	replica.Want("t", "1")
	replica.WantStatus("t", sdk.Streaming, false)
	history.WantStatus("t", sdk.Streaming, true)
	changes.WantStatus("t", sdk.Streaming, true)

	// Without metadata, its first rows cannot be read. Another session's lock holds nothing up.
	runs[2].Kill()
	d.exec("CREATE TABLE u (id int PRIMARY KEY)", "INSERT INTO u VALUES (1)", "ALTER TABLE u ADD v int", "INSERT INTO u VALUES (2, 2)", "LOCK TABLES u WRITE")
	defer d.exec("UNLOCK TABLES")
	changes.Sync().WantStatus("u", sdk.Streaming, !d.namesColumns())
}

// rebuilt has the catalog read all the time, while the server replaces the table by a copy, and so lacks it for a moment.
func rebuilt(d *db) {
	d.exec("CREATE TABLE t (id int PRIMARY KEY)")
	f := d.appending("t")
	f.limits = func(l *capture.Limits) { l.Poll = 0 }
	r := f.Start().CatchUp()
	for id := range 25 {
		d.exec("ALTER TABLE t FORCE, ALGORITHM = COPY", fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
	}
	r.CatchUp()
	f.wantExact("t")
	f.WantStatus("t", sdk.Streaming, false)
}
