package mysql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/runnelhq/runnel/plugins/cdc/internal/capture"
	"github.com/runnelhq/runnel/plugins/cdc/mysql/internal/binlog"
	"github.com/runnelhq/runnel/plugins/cdc/mysql/internal/values"
	"github.com/runnelhq/runnel/plugins/cdc/mysql/internal/wire"
	"github.com/runnelhq/runnel/sdk"
)

// position is between two transactions. Its maps are replaced, and never changed.
type position struct {
	// GTIDs is nil on a MySQL that has none. Only then is the point needed.
	GTIDs *binlog.GTIDs `json:"gtids,omitempty"`
	binlog.Point
	// Server has the point's file, which it began at Created.
	Server  string `json:"server"`
	Created uint32 `json:"created,omitempty"`
	// Prepared has the XA transactions that await their commit, by their ids.
	Prepared map[string]prepared `json:"prepared,omitempty"`
	Tables   definitions         `json:"tables,omitempty"`
	// Hidden has the last tables whose names a temporary table has had. Outside the ROW format, statements about that are logged too.
	Hidden []sdk.Dataset `json:"hidden,omitempty"`
}

func (p position) String() string {
	if p.GTIDs == nil {
		return p.Point.String()
	}
	return fmt.Sprintf("%s (GTIDs %s)", p.Point, p.GTIDs)
}

// logStatus is where the log ends, and which schemas it takes.
type logStatus struct {
	binlog.Point
	only, ignored string
}

func (s logStatus) logs(schema string) bool {
	if s.only != "" {
		return slices.Contains(strings.Split(s.only, ","), schema)
	}
	return !slices.Contains(strings.Split(s.ignored, ","), schema)
}

// status goes by what the server takes, and not by its version: MySQL 8.4 has only one spelling, and MariaDB the other.
func (db *database) status(ctx context.Context) (s logStatus, err error) {
	var rows [][]string
	if !db.oldSpelling.Load() {
		if rows, err = db.pool.Rows(ctx, "SHOW BINARY LOG STATUS"); wire.Code(err) == badSyntax {
			db.oldSpelling.Store(true)
		}
	}
	if rows == nil && db.oldSpelling.Load() {
		rows, err = db.pool.Rows(ctx, "SHOW MASTER STATUS")
	}
	if err == nil && (len(rows) == 0 || len(rows[0]) < 4) {
		err = errors.New("the server keeps no binary log")
	}
	if err != nil {
		return s, fmt.Errorf("ask where the log ends: %w", err)
	}
	s.File, s.only, s.ignored = rows[0][0], rows[0][2], rows[0][3]
	s.Offset, err = strconv.ParseUint(rows[0][1], 10, 64)
	return s, err
}

func (db *database) End(ctx context.Context) (capture.Place, error) {
	s, err := db.status(ctx)
	return s.Place(), err
}

func (db *database) Behind(ctx context.Context, at capture.Place) (behind int64, err error) {
	files, err := db.pool.Rows(ctx, "SHOW BINARY LOGS")
	for _, file := range files {
		size, _ := strconv.ParseInt(file[1], 10, 64)
		if number := (binlog.Point{File: file[0]}).Place().High; number == at.High {
			behind += max(0, size-int64(at.Low))
		} else if number > at.High {
			behind += size
		}
	}
	return behind, err
}

func (db *database) Now(ctx context.Context) (any, error) {
	server, err := db.pool.Server(ctx)
	if err != nil {
		return nil, err
	}
	// The definitions are those of the position if they are the same before it and after.
	for p := (position{Server: server.ID}); ; {
		before := p.Tables
		if p.Tables, err = db.definitions(ctx); err != nil {
			return nil, err
		} else if p.File != "" && reflect.DeepEqual(before, p.Tables) {
			return p, nil
		}
		status, err := db.status(ctx)
		if err == nil {
			p.GTIDs, err = db.gtids(ctx, server)
		}
		if p.Point = status.Point; err != nil {
			return nil, err
		}
	}
}

func (db *database) gtids(ctx context.Context, server *wire.Server) (*binlog.GTIDs, error) {
	variable := "gtid_executed"
	if server.MariaDB {
		variable = "gtid_binlog_pos"
	} else if server.Settings["gtid_mode"] != "ON" {
		return nil, nil
	}
	rows, err := db.pool.Rows(ctx, "SELECT @@GLOBAL."+variable)
	if err != nil {
		return nil, err
	}
	set, err := binlog.ParseGTIDs(rows[0][0], server.MariaDB)
	return &set, err
}

func (db *database) Open(ctx context.Context, saved json.RawMessage) (capture.Stream, error) {
	var p position
	if err := capture.DecodeLog(saved, &p); err != nil {
		return nil, err
	}
	server, err := db.pool.Server(ctx)
	if err == nil {
		err = db.checkHistory(ctx, server, p)
	}
	if err != nil {
		return nil, err
	}
	// Those of tables that are not selected would go stale.
	for schema, tables := range p.Tables {
		maps.DeleteFunc(tables, func(name string, _ *values.Table) bool {
			return !db.selects(sdk.Dataset{Namespace: schema, Name: name})
		})
	}
	db.seen.expect(p.Tables)
	dump, err := binlog.Open(ctx, db.pool, binlog.Start{GTIDs: p.GTIDs, Point: p.Point})
	if err != nil {
		return nil, lost(p, err)
	}
	// The first event says only where the dump begins, or that it cannot.
	if _, err := dump.Next(); err != nil {
		if dump.Close(); p.Server != server.ID && binlog.IsGone(err) && strings.Contains(err.Error(), "not in the master's binlog") { // MariaDB's words
			return nil, errBehind(p)
		}
		return nil, lost(p, err)
	}
	return &stream{database: db, server: server, log: dump.Reader, close: dump.Close, at: p}, nil
}
