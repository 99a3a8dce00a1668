package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/IBM/sarama"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/trust"
)

// explain names the broker in a failure to talk to it, adds the likely fix, and
// makes it fatal if waiting cannot help.
func explain(o *clientOptions, addr string, err error) error {
	if _, ok := errors.AsType[*sdk.FieldError](err); ok {
		return err
	}
	if trust.Refused(err) {
		if slices.Contains(o.seeds, addr) {
			return sdk.Fatalf("Kafka broker %s: %w", addr, err)
		}
		return sdk.Fatalf("Kafka broker %s, which the cluster advertises: %w", addr, err)
	}
	if fix := fixFor(o, err); fix != "" {
		return sdk.Fatalf("Kafka broker %s: %w: %s", addr, err, fix)
	}
	hint := ""
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		hint = " (check that it runs, and that bootstrapServers is right)"
		if !slices.Contains(o.seeds, addr) {
			hint = " (the cluster gave this address; if the broker runs, check its advertised.listeners)"
		}
	} else if isHangUp(err) {
		hint = " (it hung up; if that goes on, check that security.protocol matches its listener)"
	}
	return fmt.Errorf("Kafka broker %s: %w%s", addr, err, hint) //nolint:staticcheck // Kafka is a name.
}

// fixFor returns what a person must do about err, or "" if it may pass.
func fixFor(o *clientOptions, err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "use a host name that the broker's certificate lists, or set ssl.endpoint.identification.algorithm to none"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "give the certificate of the CA that signed the broker's in ssl.ca.location"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "renew or replace the broker's certificate"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "this port does not speak TLS; change the port or security.protocol"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		// crypto/tls tells the alerts that it receives apart by their text alone.
		if alert := op.Err.Error(); strings.Contains(alert, "certificate") || strings.Contains(alert, "handshake failure") {
			return "give a client certificate that the broker trusts in ssl.certificate.location and ssl.key.location"
		}
	}
	switch {
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed), errors.Is(err, errLoginDropped):
		return fmt.Sprintf("check the password of user %q, and that it is set up for %s", o.login.user, o.login.mechanism)
	case errors.Is(err, sarama.ErrUnsupportedSASLMechanism):
		return "set sasl.mechanism to one of the broker's sasl.enabled.mechanisms"
	case errors.Is(err, sarama.ErrIllegalSASLState):
		return "this port takes no SASL login; change the port or security.protocol"
	case errors.Is(err, sarama.ErrDecompressedBatchTooLarge):
		return "have the producer send smaller batches, and pass over this one with kafka-delete-records.sh and failOnDataLoss: false"
	case errors.Is(err, sarama.ErrUnsupportedVersion):
		return "use a broker's port, on Kafka 2.0 or later"
	}
	return ""
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// topicError words a broker's refusal of a request about a topic.
func topicError(addr, topic string, code sarama.KError) error {
	if code == sarama.ErrTopicAuthorizationFailed {
		return sdk.Fatalf("this Kafka user may not read topic %q. Grant it Read and Describe: "+
			"kafka-acls.sh --add --allow-principal User:NAME --operation Read --topic %s", topic, topic)
	}
	return fmt.Errorf("topic %q on %s: %w", topic, addr, code)
}

// groupError words a broker's refusal of a request about a group.
func groupError(addr, group string, code sarama.KError) error {
	switch code {
	case sarama.ErrGroupAuthorizationFailed:
		return sdk.Fatalf("this Kafka user may not use group %q. Remove groupId, or grant it Read: "+
			"kafka-acls.sh --add --allow-principal User:NAME --operation Read --group %s", group, group)
	case sarama.ErrUnknownMemberId, sarama.ErrIllegalGeneration, sarama.ErrRebalanceInProgress:
		return fmt.Errorf("group %q has live consumers: stop them, or give this flow a groupId of its own", group)
	}
	return fmt.Errorf("group %q on %s: %w", group, addr, code)
}
