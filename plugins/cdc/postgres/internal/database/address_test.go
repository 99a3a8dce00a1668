package database

import (
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"testing"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]Address{
		"postgres://u:p@ss%2F@h/my%20db?sslmode=require": {"user": "u", "password": "p@ss/", "host": "h", "port": "5432", "dbname": "my db", "sslmode": "require"},
		"postgresql://[::1],b:7/d":                       {"host": "::1,b", "port": "5432,7", "dbname": "d"},
		"postgres:///d?host=/run/pg&password=a+b":        {"host": "/run/pg", "port": "5432", "dbname": "d", "password": "a+b"},
		"jdbc:postgresql://h/d?ssl=true&password=a+b&ApplicationName=x&tcpKeepAlive=true": {
			"host": "h", "port": "5432", "dbname": "d", "sslmode": "verify-full", "password": "a b", "application_name": "x",
		},
	} {
		if got, err := ParseURL(text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestNothingComesFromTheEnvironment(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, ".pgpass"), []byte("*:*:*:*:from-file\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{"HOME": home, "PGPASSWORD": "x", "PGSERVICE": "x", "PGOPTIONS": "-c x=y", "PGSSLMODE": "disable"} {
		t.Setenv(name, value)
	}
	config, err := Server{Address: Address{"host": "h", "port": "1", "dbname": "d", "user": "u"}}.config()
	if err != nil || config.Password != "" || config.RuntimeParams["options"] != "" || config.TLSConfig == nil {
		t.Errorf("got %+v, %v", config, err)
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("postgres://u:p@h:1,[::1]/d?sslmode=disable")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseURL(text)
		a, err := ParseURL("postgres://" + url.UserPassword("u", text).String() + "@h/d")
		if err != nil || a["password"] != text || a["host"] != "h" {
			t.Errorf("got %v, %v", a, err)
		}
	})
}
