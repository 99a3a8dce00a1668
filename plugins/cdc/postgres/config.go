package postgres

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/catalog"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
	"github.com/runnelhq/runnel/sdk"
)

type config struct {
	URL                 string   `json:"url,omitempty" jsonschema_extras:"x-alias=jdbcUrl" jsonschema_description:"postgres://user@host:5432/database, or a jdbc:postgresql: URL."`
	Hostname            string   `json:"hostname,omitempty" jsonschema_description:"The server, in place of url."`
	Port                int      `json:"port,omitempty" jsonschema:"minimum=1,maximum=65535" jsonschema_description:"The server's port; 5432 unless url has one."`
	Database            string   `json:"database,omitempty" jsonschema_description:"The database, unless url has it."`
	Username            string   `json:"username,omitempty" jsonschema_extras:"x-alias=user" jsonschema_description:"A role with the REPLICATION attribute."`
	Password            string   `json:"password,omitempty" jsonschema_extras:"x-secret=true" jsonschema_description:"The role's password."`
	SSLMode             string   `json:"sslmode,omitempty" jsonschema:"enum=disable,enum=allow,enum=prefer,enum=require,enum=verify-ca,enum=verify-full" jsonschema_description:"As in libpq; prefer unless url has one."`
	SSLRootCert         string   `json:"sslrootcert,omitempty" jsonschema_description:"A PEM file of the authorities to trust, or system."`
	SSLCert             string   `json:"sslcert,omitempty" jsonschema_description:"A PEM file with the client's certificate."`
	SSLKey              string   `json:"sslkey,omitempty" jsonschema_description:"A PEM file with that certificate's key."`
	SSLPassword         string   `json:"sslpassword,omitempty" jsonschema_extras:"x-secret=true" jsonschema_description:"The password of an encrypted sslkey."`
	Table               string   `json:"table,omitempty" jsonschema_description:"The table to capture, as SQL writes it; % is a wildcard."`
	Tables              []string `json:"tables,omitempty" jsonschema_description:"The tables to capture, in place of table."`
	ExcludeTables       []string `json:"excludeTables,omitempty" jsonschema_description:"Tables that a wildcard must not match."`
	Snapshot            string   `json:"snapshot,omitempty" jsonschema:"default=initial,enum=initial,enum=never" jsonschema_description:"initial loads a table's rows before its changes; never loads only when asked to."`
	SnapshotConnections int      `json:"snapshotConnections,omitempty" jsonschema:"default=4,minimum=1,maximum=32" jsonschema_description:"How many connections load rows at once."`
	Slot                string   `json:"slot,omitempty" jsonschema_description:"An existing pgoutput slot to read, in place of the flow's own."`
	Publication         string   `json:"publication,omitempty" jsonschema_description:"An existing publication to read, in place of the flow's own."`
}

func (c config) address() (database.Address, error) {
	a := database.Address{"port": "5432"}
	if c.URL != "" {
		var err error
		if a, err = database.ParseURL(c.URL); err != nil {
			return nil, sdk.FieldErrorf("url", "%w", err)
		}
	}
	if c.Port != 0 {
		a["port"] = strconv.Itoa(c.Port)
	}
	for name, value := range map[string]string{
		"host": c.Hostname, "dbname": c.Database, "user": c.Username, "password": c.Password, "sslmode": c.SSLMode,
		"sslrootcert": c.SSLRootCert, "sslcert": c.SSLCert, "sslkey": c.SSLKey, "sslpassword": c.SSLPassword,
	} {
		if value != "" {
			a[name] = value
		}
	}
	switch {
	case !a.HasHosts():
		return nil, sdk.FieldErrorf("url", "must name the server, as in postgres://app@localhost:5432/shop; or set hostname")
	case a["dbname"] == "":
		return nil, sdk.FieldErrorf("database", "is required, here or as the path of url")
	case a["user"] == "":
		return nil, sdk.FieldErrorf("username", "is required, here or in url")
	}
	return a, nil
}

func (c config) selection() (s catalog.Selection, err error) {
	switch {
	case c.Table != "" && len(c.Tables) > 0:
		return s, sdk.FieldErrorf("table", "cannot stand beside tables: keep one of them")
	case c.Table != "":
		s.Include, err = patterns("table", []string{c.Table})
	case len(c.Tables) == 0:
		return s, sdk.FieldErrorf("tables", "is required: name the tables to capture, such as [public.orders] or [public.%%]")
	default:
		s.Include, err = patterns("tables", c.Tables)
	}
	if err == nil {
		s.Exclude, err = patterns("excludeTables", c.ExcludeTables)
	}
	return s, err
}

func patterns(setting string, names []string) ([]catalog.Pattern, error) {
	list := make([]catalog.Pattern, len(names))
	for i, name := range names {
		var err error
		if list[i], err = catalog.ParsePattern(name); err != nil {
			return nil, sdk.FieldErrorf(setting, "%q %w", name, err)
		}
	}
	return list, nil
}

var notInSlotName = regexp.MustCompile(`[^a-z0-9_]`)

// ownName is the name of the slot and the publication that a flow makes. It fits the 63 bytes of an identifier.
func ownName(task sdk.Task) string {
	flow := notInSlotName.ReplaceAllString(strings.ToLower(cmp.Or(task.Flow, "flow")), "_")
	return "runnel_" + flow[:min(len(flow), 39)] + "_" + task.FlowID
}
