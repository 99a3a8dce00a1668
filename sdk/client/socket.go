package client

import (
	"context"
	"net"
	"os"
	"path/filepath"
)

// SocketPath is where the owner of a data directory listens. Its folder is private,
// and that is all that guards it.
func SocketPath(dataDir string) string { return filepath.Join(dataDir, "run", "hub.sock") }

// DialOwner connects to the process that owns a data directory.
func DialOwner(ctx context.Context, dataDir string) (conn net.Conn, err error) {
	err = WithShortPath(SocketPath(dataDir), func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// WithShortPath calls use with a path to a socket that fits the system's limit of
// about 100 bytes, and that is valid until use returns.
func WithShortPath(socket string, use func(path string) error) error {
	if len(socket) < 100 {
		return use(socket)
	}
	dir, err := os.MkdirTemp("/tmp", "runnel-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	link := filepath.Join(dir, "d")
	if err := os.Symlink(filepath.Dir(socket), link); err != nil {
		return err
	}
	return use(filepath.Join(link, filepath.Base(socket)))
}
