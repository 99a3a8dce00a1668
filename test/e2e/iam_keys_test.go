package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

// The broker judges whether the stored passwords are still right.
func TestSecretsAreReadableAfterKeysChange(t *testing.T) {
	t.Parallel()
	const password, newMaster = "planted-kafka-52aa", "the-new-master-key-0123"
	p := newProject(t)
	broker := p.readKafka(1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "app", password))
	h := p.serve()
	h.admin.ok("POST /admin/connections", obj{"id": "prod", "type": "kafka", "properties": obj{
		"bootstrap.servers": broker.Addr, "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN",
		"sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="` + password + `";`,
	}})
	h.admin.create("events", obj{"source": obj{"type": "kafka", "connectionId": "prod", "topic": topic}, "sink": obj{"type": "console"}})
	wantReadable := func(key, wraps string) {
		t.Helper()
		versions := answer{t: t, body: []byte(h.admin.ok("GET /admin/kms/status/"+key, nil).wantFields("inUse", "true").text("versions"))}
		if got := strings.Join(versions.column("wraps"), " "); got != wraps {
			t.Errorf("the versions of %s wrap %s values, want %s", key, got, wraps)
		}
		h.admin.ok("POST /admin/connections/test", obj{"id": "prod"}).wantFields("success", "true")
		h.admin.ok("POST "+flowPath("events")+"/start", nil)
		h.admin.ok("POST "+flowPath("events")+"/stop", nil)
	}
	h.admin.ok("POST /admin/kms/rotate/default", nil)
	wantReadable("default", "0 2")
	h.admin.ok("POST /admin/kms/create", obj{"keyId": "next"}).wantFields("inUse", "false")
	h.admin.want(409, "POST /admin/kms/create", obj{"keyId": "next"})
	h.admin.want(404, "POST /admin/kms/use/none", nil)
	h.admin.ok("POST /admin/kms/use/next", nil)
	h.restart(syscall.SIGKILL)
	wantReadable("next", "2")

	oldMaster, err := os.ReadFile(filepath.Join(h.dataDir, "master.key"))
	must(t, err)
	wantRefused := func(env ...string) {
		t.Helper()
		h.process.stopServer()
		h.terminal(env...).want(1, "", "server --listen 127.0.0.1:0 --data-dir "+h.dataDir, "is not the one that the secrets")
	}
	wantRefused("RUNNEL_MASTER_KEY=" + newMaster)
	h.env = []string{"RUNNEL_MASTER_KEY=" + newMaster, "RUNNEL_OLD_MASTER_KEY=" + string(oldMaster)}
	h.boot()
	h.restart(syscall.SIGKILL)
	h.env = h.env[:1]
	h.restart(syscall.SIGTERM)
	wantReadable("next", "0 2")
	wantRefused()
	wantNoSecretIn(t, h.dataDir, []string{password, newMaster})
}
