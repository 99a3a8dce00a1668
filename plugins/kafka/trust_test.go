package kafka

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
	"github.com/runnelhq/runnel/sdk/trust"
	"github.com/runnelhq/runnel/test/testbed"
)

func TestBrokersPassThePolicy(t *testing.T) {
	t.Parallel()
	b := ordersBroker(t, 1, kfake.NumBrokers(2))
	must(t, b.MoveTopicPartition("orders", 0, 1))
	produce(t, b, 0, ids(0, 2))
	leader := b.ListenAddrs()[1]
	f := newFlow(t, b, nil)
	f.env.Trust = trust.Policy{Confined: true, Deny: []string{b.Addr}}
	wantFatal(t, f.tryDrain(), "--deny-address "+b.Addr)
	f.env.Trust.Deny = []string{leader}
	wantFatal(t, f.tryDrain(), "which the cluster advertises", "--deny-address "+leader)
	f.env.Trust = trust.Policy{Confined: true, Allow: []string{b.Addr}}
	wantFatal(t, f.tryDrain(), leader, "--allow-address")
	f.env.Trust.Allow = b.ListenAddrs()
	f.drain()
	f.wantRows(ids(0, 2))
}

func TestKeyFilesPassThePolicy(t *testing.T) {
	t.Parallel()
	ca := issue(t, nil)
	b := tlsBroker(t, ca, issue(t, ca, net.IPv4(127, 0, 0, 1)), tls.RequireAndVerifyClientCert)
	client := issue(t, ca)
	caFile, keyFile := fileOf(t, ca.cert), fileOf(t, client.key)
	f := newFlow(t, b, settings{"properties": settings{
		"security.protocol": "SSL", "ssl.ca.location": caFile, "ssl.certificate.pem": client.cert, "ssl.key.location": keyFile,
	}})
	f.env.Trust = trust.Policy{Confined: true}
	for _, file := range []string{caFile, keyFile} {
		wantFatal(t, f.tryDrain(), file, "--allow-path")
		f.env.Trust.Roots = append(f.env.Trust.Roots, filepath.Dir(file))
	}
	f.drain()
	f.wantRows(ids(0, 2))
}

func TestThroughAProxy(t *testing.T) {
	t.Parallel()
	b, tunnel := ordersBroker(t, 1), testbed.NewTunnel(t)
	produce(t, b, 0, ids(0, 2))
	for _, scheme := range []string{"http", "socks5"} {
		f := newFlow(t, b, settings{"proxy": tunnel.URL(scheme)})
		f.env.Trust = trust.Policy{Confined: true, Deny: []string{b.Addr}}
		wantFatal(t, f.tryDrain(), "--deny-address")
		f.env.Trust.Deny = nil
		f.drain()
		f.wantRows(ids(0, 2))
		equal(t, "targets", strings.Join(tunnel.Targets(), " "), b.Addr)
	}
}

func TestConnection(t *testing.T) {
	t.Parallel()
	b := ordersBroker(t, 1, kfake.SeedTopics(1, "clicks", "__hidden"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "right"))
	open := func(password string) *connection {
		c, err := newConnection(&sdk.Env{}, connectionConfig{Properties: map[string]string{
			"bootstrap.servers": b.Addr, "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "me", "sasl.password": password,
		}})
		must(t, err)
		t.Cleanup(func() { must(t, c.Close()) })
		return c
	}
	wantFatal(t, open("wrong").Check(t.Context()), "check the password")
	must(t, open("right").Check(t.Context()))
	topics, err := open("right").Discover(t.Context())
	must(t, err)
	equal(t, "topics", fmt.Sprint(topics), "[clicks orders]")
}

func TestWhatTheHubIsTold(t *testing.T) {
	t.Parallel()
	b := ordersBroker(t, 1)
	p, err := host.Launch(t.Context(), host.Options{Binary: conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-kafka")})
	must(t, err)
	defer p.Close()
	var schema struct{ Properties map[string]settings }
	must(t, json.Unmarshal(p.Source.ConfigSchema, &schema))
	equal[any](t, "x-address", schema.Properties["bootstrapServers"]["x-address"], true)
	equal[any](t, "x-start-now", schema.Properties["autoOffsetReset"]["x-start-now"], resetLatest)

	// Every property on the way to a broker is marked, but for those that only name or time the client.
	marked := regexp.MustCompile(schema.Properties["properties"]["x-address-keys"].(string))
	ps := &properties{}
	readClientOptions(connectionConfig{}, trust.Policy{}, ps)
	for _, name := range ps.known {
		equal(t, name, marked.MatchString(name), name != "client.id" && !strings.HasSuffix(name, ".ms"))
	}

	config := host.Config{Connection: true, Settings: fmt.Appendf(nil, `{"bootstrapServers": [%q]}`, b.Addr)}
	_, err = p.Plan(t.Context(), host.Config{Connection: true})
	wantFatal(t, err, "bootstrapServers")
	must(t, p.Open(t.Context(), config, sdk.Env{}))
	topics, err := p.Discover(t.Context())
	must(t, err)
	equal(t, "topics", fmt.Sprint(topics), "[orders]")
}
