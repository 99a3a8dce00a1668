package server

import (
	"crypto/tls"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// LoadTLS serves a certificate from PEM files, and reads them again when they change, so
// that renewing it needs no restart.
func LoadTLS(certFile, keyFile string, log hclog.Logger) (*tls.Config, error) {
	modified := func() (times [2]time.Time) {
		for i, path := range []string{certFile, keyFile} {
			if info, err := os.Stat(path); err == nil {
				times[i] = info.ModTime()
			}
		}
		return times
	}
	loaded := modified()
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("read --tls-cert and --tls-key, which must be a PEM certificate and its key: %w", err)
	}
	var mu sync.Mutex
	current := &pair
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if now := modified(); now != loaded {
			loaded = now
			if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err != nil {
				log.Warn("cannot read the changed TLS files, so the certificate stays as it was", "error", err)
			} else {
				current = &renewed
			}
		}
		return current, nil
	}}, nil
}
