package kafka

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

type identity struct {
	pair      tls.Certificate
	cert, key string
}

// issue makes a certificate for an address, or a CA if there is no signer.
func issue(t *testing.T, signer *identity, ips ...net.IP) *identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: ips, IsCA: signer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	parent, parentKey := template, any(key)
	if signer != nil {
		parent, parentKey = signer.pair.Leaf, signer.pair.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	id := &identity{
		cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	id.pair, err = tls.X509KeyPair([]byte(id.cert), []byte(id.key))
	must(t, err)
	return id
}

func fileOf(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "material")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func tlsBroker(t *testing.T, ca, server *identity, clients tls.ClientAuthType) *kafkabed.Broker {
	pool := x509.NewCertPool()
	pool.AddCert(ca.pair.Leaf)
	b := ordersBroker(t, 1, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{server.pair}, ClientCAs: pool, ClientAuth: clients}))
	b.ClientOptions = []kgo.Opt{kgo.DialTLSConfig(&tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{server.pair}})}
	produce(t, b, 0, ids(0, 2))
	return b
}

func TestTLS(t *testing.T) {
	ca := issue(t, nil)
	server, client, stranger := issue(t, ca, net.IPv4(127, 0, 0, 1)), issue(t, ca), issue(t, nil)
	oneWay, mutual := tlsBroker(t, ca, server, tls.NoClientCert), tlsBroker(t, ca, server, tls.RequireAndVerifyClientCert)
	misnamed := tlsBroker(t, ca, client, tls.NoClientCert)
	oneLine := func(text string) string { return strings.ReplaceAll(text, "\n", " ") }
	for name, c := range map[string]struct {
		broker     *kafkabed.Broker
		properties settings
		fatal      string
	}{
		"private CA":    {oneWay, settings{"ssl.ca.location": fileOf(t, ca.cert)}, ""},
		"unknown CA":    {oneWay, settings{}, "ssl.ca.location"},
		"unverified":    {oneWay, settings{"enable.ssl.certificate.verification": "false"}, ""},
		"missing file":  {oneWay, settings{"ssl.ca.location": filepath.Join(t.TempDir(), "none")}, "no such file"},
		"unmarked JKS":  {oneWay, settings{"ssl.truststore.location": fileOf(t, "\xfe\xed\xfe\xed")}, "keytool -importkeystore"},
		"wrong host":    {misnamed, settings{"ssl.ca.pem": ca.cert}, "ssl.endpoint.identification.algorithm"},
		"any host":      {misnamed, settings{"ssl.ca.pem": ca.cert, "ssl.endpoint.identification.algorithm": ""}, ""},
		"any host, bad": {misnamed, settings{"ssl.ca.pem": stranger.cert, "ssl.endpoint.identification.algorithm": "none"}, "ssl.ca.location"},
		"mutual, librdkafka's files": {mutual, settings{
			"ssl.ca.pem": ca.cert, "ssl.certificate.location": fileOf(t, client.cert), "ssl.key.location": fileOf(t, client.key),
		}, ""},
		"mutual, Java's files": {mutual, settings{
			"ssl.truststore.type": "PEM", "ssl.truststore.location": fileOf(t, ca.cert),
			"ssl.keystore.type": "PEM", "ssl.keystore.location": fileOf(t, client.key+client.cert),
		}, ""},
		"mutual, Java's text": {mutual, settings{
			"ssl.truststore.certificates":    oneLine(stranger.cert + ca.cert),
			"ssl.keystore.certificate.chain": oneLine(client.cert), "ssl.keystore.key": oneLine(client.key),
		}, ""},
		"mutual, no certificate": {mutual, settings{"ssl.ca.pem": ca.cert}, "ssl.certificate.location"},
		"mutual, another's key":  {mutual, settings{"ssl.certificate.pem": client.cert, "ssl.key.pem": stranger.key}, "its own private key"},
		"encrypted key": {mutual, settings{
			"ssl.certificate.pem": client.cert, "ssl.key.pem": strings.ReplaceAll(client.key, "PRIVATE", "ENCRYPTED PRIVATE"),
		}, "openssl pkey"},
	} {
		t.Run(name, func(t *testing.T) {
			c.properties["security.protocol"] = "SSL"
			f := newFlow(t, c.broker, settings{"properties": c.properties})
			if c.fatal != "" {
				wantFatal(t, f.tryDrain(), c.fatal)
				return
			}
			f.drain()
			f.wantRows(ids(0, 2))
		})
	}
	t.Run("plain text to a TLS port", func(t *testing.T) {
		wantError(t, newFlow(t, oneWay, nil).tryDrain(), oneWay.Addr, "security.protocol")
	})
}

const password = `pa"ss;wörd=\`

func saslBroker(t *testing.T, opts ...kfake.Opt) *kafkabed.Broker {
	b := ordersBroker(t, 1, append(opts, kfake.EnableSASL(), kfake.Superuser("PLAIN", "admin", "admin"))...)
	b.ClientOptions = []kgo.Opt{kgo.SASL(plain.Auth{User: "admin", Pass: "admin"}.AsMechanism())}
	produce(t, b, 0, ids(0, 2))
	return b
}

func asUser(mechanism, password string) settings {
	return settings{"properties": settings{
		"security.protocol": "sasl_plaintext", "sasl.mechanism": mechanism, "sasl.username": "app", "sasl.password": password,
	}}
}

func TestSASL(t *testing.T) {
	for mechanism, module := range map[string]string{
		"PLAIN": "plain.PlainLoginModule", "SCRAM-SHA-256": "scram.ScramLoginModule", "SCRAM-SHA-512": "scram.ScramLoginModule",
	} {
		t.Run(mechanism, func(t *testing.T) {
			b := saslBroker(t, kfake.Superuser(mechanism, "app", password))
			jaas := settings{"properties": settings{
				"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism,
				"sasl.jaas.config": "org.apache.kafka.common.security." + module + ` required username="app" password=` + jaasQuote(password) + ";",
			}}
			for _, s := range []settings{asUser(mechanism, password), jaas} {
				f := newFlow(t, b, s)
				f.drain()
				f.wantRows(ids(0, 2))
			}
			err := newFlow(t, b, asUser(mechanism, "hunter2")).tryDrain()
			wantFatal(t, err, `password of user "app"`, b.Addr)
			if strings.Contains(err.Error(), "hunter2") {
				t.Fatalf("the error shows the password: %v", err)
			}
			wantError(t, newFlow(t, b, nil).tryDrain(), "security.protocol")
		})
	}
}

// The stand-in hangs up on a wrong password, where Kafka answers with a code.
func TestLoginRefusedAsKafkaDoes(t *testing.T) {
	b := saslBroker(t)
	b.Intercept(kmsg.SASLAuthenticate, func(req kmsg.Request) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Invalid username or password")
		return resp
	})
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-512"} {
		wantFatal(t, newFlow(t, b, asUser(mechanism, "hunter2")).tryDrain(), "Invalid username or password", `password of user "app"`)
	}
}

func TestMissingRights(t *testing.T) {
	allow := func(kind kmsg.ACLResourceType, name string, op kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kind, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: op, Allow: true}
	}
	readTopic := allow(kmsg.ACLResourceTypeTopic, "orders", kmsg.ACLOperationRead)
	for name, c := range map[string]struct {
		rights     []kfake.ACL
		group, fix string
	}{
		"none":           {nil, "", "--topic orders"},
		"describe only":  {[]kfake.ACL{allow(kmsg.ACLResourceTypeTopic, "orders", kmsg.ACLOperationDescribe)}, "", "--topic orders"},
		"not the group":  {[]kfake.ACL{readTopic}, "billing", "--group billing"},
		"not its commit": {[]kfake.ACL{readTopic, allow(kmsg.ACLResourceTypeGroup, "billing", kmsg.ACLOperationDescribe)}, "billing", "--group billing"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFlow(t, saslBroker(t, kfake.EnableACLs(), kfake.User("PLAIN", "app", password, c.rights...)), asUser("PLAIN", password))
			f.settings["groupId"] = c.group
			wantFatal(t, f.tryDrain(), c.fix)
		})
	}
}
