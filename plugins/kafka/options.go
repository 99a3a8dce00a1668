package kafka

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/trust"
)

// clientOptions say how to reach a cluster.
type clientOptions struct {
	seeds          []string
	dial           trust.DialFunc
	proxy          *url.URL
	clientID       string
	connectTimeout time.Duration
	requestTimeout time.Duration
	// patience is how long an election or a restart is waited for.
	patience time.Duration
	tls      *tlsOptions // nil without TLS
	login    *login      // nil without SASL
}

func readClientOptions(c connectionConfig, policy trust.Policy, ps *properties) clientOptions {
	o := clientOptions{
		clientID:       cmp.Or(ps.get("client.id").value, "runnel"),
		connectTimeout: ps.millis(10_000, "socket.connection.setup.timeout.ms"),
		requestTimeout: ps.millis(30_000, "request.timeout.ms", "socket.timeout.ms"),
		patience:       ps.millis(30_000, "default.api.timeout.ms"),
	}
	list := ps.either("bootstrapServers", strings.Join(c.BootstrapServers, ","), "bootstrap.servers", "metadata.broker.list")
	for _, server := range splitList(list) {
		addr, ok := brokerAddress(server)
		if !ok {
			// The value is not shown: it may be a URL with a password.
			ps.fail(sdk.FieldErrorf("bootstrapServers", "address %d is not of the form host:port", len(o.seeds)+1))
		}
		o.seeds = append(o.seeds, addr)
	}
	if len(o.seeds) == 0 {
		ps.fail(sdk.FieldErrorf("bootstrapServers", "is required: give a broker's address, such as localhost:9092"))
	}
	proxy, err := trust.ParseProxy(ps.either("proxy", c.Proxy, "proxy"))
	if err != nil {
		ps.fail(sdk.FieldErrorf("proxy", "%w", err))
	}
	o.dial, o.proxy = policy.Dialer(proxy), proxy
	protocol := ps.choice(ps.get("security.protocol"), "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	o.tls = readTLSOptions(ps, policy, strings.HasSuffix(protocol, "SSL"))
	o.login = readLogin(ps, strings.HasPrefix(protocol, "SASL"))
	return o
}

// announce logs what a user should know of the settings.
func (o *clientOptions) announce(log hclog.Logger, unused []string) {
	if len(unused) > 0 {
		log.Info("these Kafka properties have no effect here", "properties", strings.Join(unused, ", "))
	}
	if o.tls != nil && o.tls.skipChain {
		log.Warn("brokers' certificates are not verified, because enable.ssl.certificate.verification is false")
	}
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// brokerAddress accepts what Kafka's clients do: a listener's name before the
// host, which means nothing, and a missing port.
func brokerAddress(server string) (string, bool) {
	if _, rest, ok := strings.Cut(server, "://"); ok {
		server = rest
	}
	if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
		server += ":9092"
	}
	host, port, err := net.SplitHostPort(server)
	if err != nil || host == "" || strings.ContainsAny(host, "@/") {
		return "", false
	}
	n, err := strconv.ParseUint(port, 10, 16)
	return server, err == nil && n > 0
}
