package testbed

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// Postgres starts PostgreSQL with logical decoding on, and returns the
// superuser's postgres:// URL. The server trusts any password.
func Postgres(t testing.TB) string {
	t.Helper()
	// The programs must be of one version, so all come from one folder.
	initdb, err := filepath.EvalSymlinks(Tool(t, "initdb"))
	if err != nil {
		t.Fatal(err)
	}
	dir, owner := postgresFolder(t)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(initdb), name), args...)
		cmd.Dir, cmd.Env = dir, Env()
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner}
		return cmd
	}

	setup := command("initdb", "-D", dir, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	port := FreePorts(t, 1)[0]
	server := command("postgres", "-D", dir, "-p", port, "-c", "listen_addresses=127.0.0.1",
		"-c", "unix_socket_directories=", "-c", "wal_level=logical", "-c", "fsync=off")
	// Unlike SIGKILL, SIGQUIT also ends the backends and frees shared memory.
	serve(t, server, syscall.SIGQUIT, func() bool {
		return command("pg_isready", "-h", "127.0.0.1", "-p", port, "-U", "postgres").Run() == nil
	})
	return "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable"
}

// postgresFolder makes a data folder. PostgreSQL refuses to run as root, so for
// root it also returns the account that owns the folder.
func postgresFolder(t testing.TB) (string, *syscall.Credential) {
	t.Helper()
	// Another account could not pass through the parent of t.TempDir.
	dir, err := os.MkdirTemp("", "runnel-postgres-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() != 0 {
		return dir, nil
	}
	account, err := user.Lookup("nobody")
	if err != nil {
		t.Fatal(err)
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	if err := os.Chown(dir, uid, gid); err != nil {
		t.Fatal(err)
	}
	return dir, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
