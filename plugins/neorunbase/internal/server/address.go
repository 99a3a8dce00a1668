package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Settings are those of a connection by the wire protocol, under libpq's names.
type Settings map[string]string

// parameters maps those of a URL's query to settings.
var parameters = map[string]string{
	"user": "user", "password": "password", "sslmode": "sslmode", "sslrootcert": "sslrootcert", "sslcert": "sslcert", "sslkey": "sslkey",
	"connectTimeout": "connect_timeout", "connect_timeout": "connect_timeout", "ApplicationName": "application_name",
	"application_name": "application_name", "currentSchema": "search_path", "options": "options",
}

// ParseURL reads a JDBC or a native URL. No error quotes it, since any part of a
// mistyped one may be the password.
func ParseURL(text string) (Settings, error) {
	text, jdbc := strings.CutPrefix(strings.TrimSpace(text), "jdbc:")
	errForm := errors.New("must be like jdbc:postgresql://HOST:5432/DATABASE, with one host, and any special character percent-encoded")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "postgresql" && u.Scheme != "postgres" || u.Hostname() == "" || strings.ContainsAny(text, "#") ||
		strings.Contains(u.Host, ",") || strings.Contains(u.EscapedPath(), "@") {
		return nil, errForm
	}
	query, err := url.ParseQuery(u.RawQuery)
	port, _ := strconv.Atoi(cmp.Or(u.Port(), "5432"))
	if err != nil || port < 1 || port > 65535 {
		return nil, errForm
	}
	s := Settings{"host": u.Hostname(), "port": strconv.Itoa(port), "dbname": cmp.Or(strings.TrimPrefix(u.Path, "/"), "neorunbase")}
	s["user"] = u.User.Username()
	s["password"], _ = u.User.Password()
	if query.Has("ssl") && query.Get("ssl") != "false" {
		s["sslmode"] = "verify-full"
	}
	for key := range query {
		if name, ok := parameters[key]; ok {
			s[name] = query.Get(key)
		} else if !jdbc && key != "ssl" { // a JDBC URL may tune its driver in many ways
			return nil, fmt.Errorf("has an unknown parameter; it may have %s", strings.Join(slices.Sorted(maps.Keys(parameters)), ", "))
		}
	}
	for _, value := range s {
		if !IsText(value) {
			return nil, ErrNoText
		}
	}
	return s, nil
}

// parseSettings blanks the defaults that name files in the home folder. The password
// stays out of the text, which pgx quotes in errors.
func parseSettings(given map[string]string) (*pgx.ConnConfig, error) {
	all := Settings{"passfile": "", "sslcert": "", "sslkey": "", "sslrootcert": "", "connect_timeout": "15", "application_name": "runnel"}
	maps.Copy(all, given)
	delete(all, "password")
	var pairs []string
	for name, value := range all {
		pairs = append(pairs, name+"='"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value)+"'")
	}
	slices.Sort(pairs)
	config, err := pgx.ParseConfig(strings.Join(pairs, " "))
	if err == nil {
		config.Password = given["password"]
	}
	return config, err
}
