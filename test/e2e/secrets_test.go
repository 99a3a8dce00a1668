package e2e

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/runnelhq/runnel/test/testbed"
)

// The flow has a password in a connection, in a catalog's URL and in S3 settings.
func TestPasswordsAppearNowhere(t *testing.T) {
	t.Parallel()
	const kafkaPassword, wrongPassword, catalogPassword = "planted-kafka-71b2", "planted-wrong-c90d", "planted-catalog-5e3a"
	p, store := newProject(t), testbed.MinIO(t)
	broker := p.readKafka(1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "app", kafkaPassword))
	broker.ClientOptions = []kgo.Opt{kgo.SASL(plain.Auth{User: "app", Pass: kafkaPassword}.AsMechanism())}
	produce(t, broker, 0, `{"id":1}`, "broken")

	p.spec["source"] = obj{"type": "kafka", "connectionId": "prod", "topic": topic, "autoOffsetReset": "earliest"}
	p.spec["connections"] = []obj{{"id": "prod", "type": "kafka", "properties": obj{
		"bootstrap.servers": broker.Addr,
		"security.protocol": "SASL_PLAINTEXT",
		"sasl.mechanism":    "PLAIN",
		"sasl.jaas.config":  `org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="${PASSWORD}";`,
	}}}
	uri := strings.Replace(testbed.Postgres(t), "postgres@", "postgres:"+catalogPassword+"@", 1)
	p.useCatalog(testbed.SQLCatalog("pg", uri, store.URL("warehouse")).WithS3(store))
	p.keepRejects()

	secrets := []string{kafkaPassword, wrongPassword, catalogPassword, store.SecretKey}
	check := func(c *command, exitCode int) {
		t.Helper()
		c.wantExit(exitCode)
		wantNoSecret(t, "the output of "+strings.Join(c.process.Cmd.Args[1:3], " "), []byte(c.stdout.String()+c.stderr()), secrets)
	}
	p.env = []string{"PASSWORD=" + wrongPassword}
	check(p.start("--until-idle"), 1)

	p.env = []string{"PASSWORD=" + kafkaPassword}
	hub := p.start()
	p.awaitRows(hub, "pg.db.events", 1)
	check(p.launch("flows", "show", flowName, "--json"), 0)
	wantNoSecretIn(t, p.dataDir, secrets)
	hub.stop()
	check(hub, 0)

	check(p.launch("flows", "validate", flowFile), 0)
	check(p.launch("flows", "list", "--json"), 0)
	check(p.launch("flows", "show", flowName), 0)
	check(p.launch("flows", "show", flowName, "--json"), 0)
	check(p.launch("flows", "rejects", flowName), 0)
	check(p.launch("sql", "SELECT * FROM pg.db.absent", "--flow", flowFile), 1)

	// A URL that cannot be parsed is the kind that an error likes to quote.
	p.useCatalog(testbed.SQLCatalog("pg", strings.Replace(uri, "127.0.0.1:", "127.0.0.1:port", 1), store.URL("warehouse")).WithS3(store))
	p.spec["maxRetries"] = 1
	broken := p.start("--until-idle")
	if broken.wait() == 0 {
		t.Error("a run with a broken catalog URL succeeds")
	}
	check(broken, broken.wait())
	wantNoSecretIn(t, p.dataDir, secrets)
}

func wantNoSecretIn(t *testing.T, dir string, secrets []string) {
	t.Helper()
	files := 0
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		// A running hub may remove a file or a folder before it is read.
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			wantNoSecret(t, path, content, secrets)
			files++
		}
		return nil
	}))
	if files == 0 {
		t.Errorf("%s holds no file", dir)
	}
}

// wantNoSecret also looks in base64, which is how JSON stores bytes.
func wantNoSecret(t *testing.T, where string, content []byte, secrets []string) {
	t.Helper()
	for _, secret := range secrets {
		forms := []string{secret}
		for shift := range 3 {
			rest := secret[shift:]
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
		}
		for _, form := range forms {
			if at := bytes.Index(content, []byte(form)); at >= 0 {
				t.Errorf("%s holds %s: %q", where, secret, content[max(0, at-100):at+len(form)])
			}
		}
	}
}
