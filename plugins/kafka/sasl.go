package kafka

import (
	"errors"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"github.com/runnelhq/runnel/sdk"
)

// login is a SASL identity.
type login struct {
	mechanism, user, password string
}

func readLogin(ps *properties, enabled bool) *login {
	mechanism := ps.get("sasl.mechanism", "sasl.mechanisms")
	jaas, user, password := ps.get("sasl.jaas.config"), ps.get("sasl.username"), ps.get("sasl.password")
	if !enabled {
		for _, p := range []property{jaas, user, password} {
			if p.value != "" {
				ps.fail(p.errorf("needs security.protocol SASL_SSL or SASL_PLAINTEXT"))
			}
		}
		return nil
	}
	l := &login{user: user.value, password: password.value}
	l.mechanism = ps.choice(mechanism, sarama.SASLTypePlaintext, sarama.SASLTypeSCRAMSHA256, sarama.SASLTypeSCRAMSHA512)
	if jaas.value != "" {
		if user.value != "" || password.value != "" {
			ps.fail(jaas.errorf("cannot be given with sasl.username or sasl.password: keep one or the other"))
		} else if err := l.fromJAAS(jaas.value); err != nil {
			ps.fail(jaas.errorf("%w", err))
		}
	}
	if l.mechanism == "" {
		ps.fail(mechanism.errorf("is required with SASL: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"))
	}
	if l.user == "" || l.password == "" {
		ps.fail(ps.get("security.protocol").errorf("SASL needs sasl.username and sasl.password, or both in sasl.jaas.config"))
	}
	return l
}

func (l *login) fromJAAS(text string) error {
	module, options, err := parseJAAS(text)
	switch {
	case err != nil:
		return err
	case strings.EqualFold(options["tokenauth"], "true"):
		return errors.New("delegation tokens are not built yet: use a user's own password")
	case strings.HasSuffix(module, "PlainLoginModule"):
		if l.mechanism == "" {
			l.mechanism = sarama.SASLTypePlaintext
		}
	case !strings.HasSuffix(module, "ScramLoginModule"):
		return errors.New("must name PlainLoginModule or ScramLoginModule; other logins are not built yet")
	}
	l.user, l.password = options["username"], options["password"]
	return nil
}

func (l *login) configure(conf *sarama.Config) {
	sasl := &conf.Net.SASL
	sasl.Enable, sasl.Version = true, sarama.SASLHandshakeV1
	sasl.Mechanism, sasl.User, sasl.Password = sarama.SASLMechanism(l.mechanism), l.user, l.password
	hash := scram.SHA256
	if l.mechanism == sarama.SASLTypeSCRAMSHA512 {
		hash = scram.SHA512
	}
	sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hash} }
}

// scramClient is one SCRAM exchange, in the shape that sarama asks for.
type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// Begin leaves out SASLprep, as Kafka does: it hashes a password's own bytes.
func (s *scramClient) Begin(user, password, authzID string) error {
	client, err := s.hash.NewClientUnprepped(user, password, authzID)
	if err != nil {
		return sdk.Fatalf("sasl.username or sasl.password cannot be used with SCRAM: choose another")
	}
	s.ClientConversation = client.NewConversation()
	return nil
}

func (s *scramClient) Step(challenge string) (string, error) {
	response, err := s.ClientConversation.Step(challenge)
	if err != nil {
		return "", sdk.Fatalf("the SCRAM exchange failed (%w): check the password and the broker's address", err)
	}
	return response, nil
}
