package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"time"

	"golang.org/x/crypto/argon2"
)

// nameSuffix follows the caller's id in the name that it asks for, so that a proxy or a capture can tell who calls.
const nameSuffix = ".node.runnel"

// tlsFrom derives the cluster's CA from the token, and signs a key that lives as long as the process.
// Anybody who reaches the port sees a certificate, and can test guesses against it; hence the slow derivation.
func tlsFrom(token string) (*tls.Config, error) {
	caKey := ed25519.NewKeyFromSeed(argon2.IDKey([]byte(token), []byte("runnel cluster CA 1"), 2, 19<<10, 1, ed25519.SeedSize))
	// No date matters, so that a wrong clock parts no cluster.
	from, until := time.Unix(0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	ca := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "Runnel cluster"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	if err != nil {
		return nil, err
	} else if ca, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Runnel node"}, DNSNames: []string{"*" + nameSuffix}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca, public, caKey)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	pool.AddCert(ca)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}, nil
}

// challenge is the same at both ends of a connection, and at no other. Sealing it proves the master key.
func challenge(conn *tls.Conn) ([]byte, error) {
	session := conn.ConnectionState()
	return session.ExportKeyingMaterial("EXPORTER-runnel-master-key", nil, 48)
}
