package kafka

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/sdk/trust"
)

// tlsOptions name the TLS material. Files are read later, by load.
type tlsOptions struct {
	policy               trust.Policy
	ca, certificate, key pemSource
	skipChain, skipHost  bool
	minVersion           uint16
}

// pemSource is PEM text, or the path of a file that holds it.
type pemSource struct {
	property
	file bool
}

func readTLSOptions(ps *properties, policy trust.Policy, enabled bool) *tlsOptions {
	o := &tlsOptions{
		policy:      policy,
		ca:          readPEMSource(ps, "ssl.truststore.location", "ssl.ca.location", "ssl.truststore.certificates", "ssl.ca.pem"),
		certificate: readPEMSource(ps, "ssl.keystore.location", "ssl.certificate.location", "ssl.keystore.certificate.chain", "ssl.certificate.pem"),
		key:         readPEMSource(ps, "ssl.key.location", "ssl.keystore.key", "ssl.key.pem"),
		skipChain:   ps.choice(ps.get("enable.ssl.certificate.verification"), "true", "false") == "false",
		minVersion:  tls.VersionTLS12,
	}
	if p := ps.get("ssl.endpoint.identification.algorithm"); p.given {
		o.skipHost = p.value == "" || ps.choice(p, "https", "none") == "none"
	}
	if strings.TrimSpace(ps.get("ssl.enabled.protocols").value) == "TLSv1.3" {
		o.minVersion = tls.VersionTLS13
	}
	o.ca.refuseJavaStore(ps, "ssl.truststore.type")
	o.certificate.refuseJavaStore(ps, "ssl.keystore.type")
	if o.key.given && !o.certificate.given {
		ps.fail(o.key.errorf("needs its certificate, in ssl.certificate.location or ssl.keystore.certificate.chain"))
	}
	if enabled {
		return o
	}
	for _, s := range []pemSource{o.ca, o.certificate} {
		if s.given {
			ps.fail(s.errorf("needs security.protocol SSL or SASL_SSL"))
		}
	}
	return nil
}

func readPEMSource(ps *properties, names ...string) pemSource {
	p := ps.get(names...)
	p.given = p.value != ""
	s := pemSource{property: p, file: strings.HasSuffix(p.name, ".location")}
	if s.file && strings.Contains(p.value, "-----BEGIN") {
		ps.fail(p.errorf("must be a file's path: PEM text belongs in %s", names[len(names)-1]))
	}
	return s
}

func (s pemSource) refuseJavaStore(ps *properties, typeName string) {
	storeType := ps.choice(ps.get(typeName), "PEM", "JKS", "PKCS12")
	if !s.given || !s.file || storeType == "PEM" {
		return
	}
	if storeType != "" || slices.Contains([]string{".jks", ".p12", ".pfx"}, strings.ToLower(filepath.Ext(s.value))) {
		ps.fail(s.notPEM())
	}
}

func (s pemSource) notPEM() error {
	if !s.file {
		return s.errorf("is not PEM text, which starts with -----BEGIN")
	}
	return s.errorf("must be a PEM file. Convert a JKS or PKCS12 store, and set its type to PEM: "+
		"keytool -importkeystore -srckeystore %s -destkeystore store.p12 -deststoretype PKCS12 && "+
		"openssl pkcs12 -in store.p12 -nodes -out store.pem", s.value)
}

var pemBlock = regexp.MustCompile(`(?s)(-----BEGIN [A-Z0-9 ]+-----)(.*?)(-----END [A-Z0-9 ]+-----)`)

func (s pemSource) read(policy trust.Policy) ([]byte, error) {
	text := []byte(s.value)
	if s.file {
		var err error
		if text, err = policy.ReadFile(s.value); err != nil {
			return nil, s.errorf("%w", err)
		}
	}
	var blocks [][]byte
	for _, m := range pemBlock.FindAllSubmatch(text, -1) {
		if bytes.Contains(m[0], []byte("ENCRYPTED")) && bytes.Contains(m[1], []byte("KEY")) {
			return nil, s.errorf("holds an encrypted key. Decrypt it: openssl pkey -in KEY.pem -out plain.pem")
		}
		// A Java properties file folds PEM onto one line, which Go's decoder refuses.
		blocks = append(blocks, m[1], bytes.Join(bytes.Fields(m[2]), nil), m[3])
	}
	if len(blocks) == 0 {
		return nil, s.notPEM()
	}
	return bytes.Join(blocks, []byte("\n")), nil
}

// load reads the files anew for each connection, so renewed ones are picked up.
func (o *tlsOptions) load(host string) (*tls.Config, error) {
	conf := &tls.Config{ServerName: host, MinVersion: o.minVersion}
	if o.ca.given {
		text, err := o.ca.read(o.policy)
		if err != nil {
			return nil, err
		}
		conf.RootCAs = x509.NewCertPool()
		if !conf.RootCAs.AppendCertsFromPEM(text) {
			return nil, o.ca.errorf("holds no valid certificate")
		}
	}
	if o.certificate.given {
		pair, err := o.keyPair()
		if err != nil {
			return nil, err
		}
		conf.Certificates = []tls.Certificate{pair}
	}
	conf.InsecureSkipVerify = o.skipChain || o.skipHost
	if o.skipHost && !o.skipChain {
		conf.VerifyConnection = func(s tls.ConnectionState) error { return verifyChain(s.PeerCertificates, conf.RootCAs) }
	}
	return conf, nil
}

func (o *tlsOptions) keyPair() (tls.Certificate, error) {
	chain, err := o.certificate.read(o.policy)
	if err != nil {
		return tls.Certificate{}, err
	}
	key := chain // Java's PEM keystore holds both.
	if o.key.given {
		if key, err = o.key.read(o.policy); err != nil {
			return tls.Certificate{}, err
		}
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return pair, o.certificate.errorf("needs its own private key, beside it or in ssl.key.location: %w", err)
	}
	return pair, nil
}

// verifyChain checks who signed a broker's certificate, but not whose it is.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		opts.Intermediates.AddCert(c)
	}
	if _, err := chain[0].Verify(opts); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
