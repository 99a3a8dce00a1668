package testbed

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// A Catalog says how Runnel and PyIceberg reach the same Iceberg catalog.
type Catalog struct {
	// Name is the first part of a table's name in a flow. A SQL catalog
	// stores it with each table.
	Name string
	// Config is the config of an entry in a flow's catalogs list.
	Config map[string]any
	// PyIceberg holds the properties for PyIceberg's load_catalog.
	PyIceberg map[string]string
}

// EmbeddedCatalog returns the catalog "ice" of a data directory.
func EmbeddedCatalog(dataDir string) Catalog {
	return SQLCatalog("ice", "sqlite:///"+filepath.Join(dataDir, "catalog.db"), "file://"+filepath.Join(dataDir, "warehouse"))
}

// SQLCatalog returns the catalog at a sqlite:/// or postgres:// address.
func SQLCatalog(name, uri, warehouse string) Catalog {
	return Catalog{
		Name:   name,
		Config: map[string]any{"connector": "iceberg", "catalog-type": "sql", "uri": uri, "warehouse": warehouse},
		PyIceberg: map[string]string{
			"type":      "sql",
			"uri":       strings.Replace(uri, "postgres://", "postgresql+psycopg2://", 1),
			"warehouse": warehouse,
		},
	}
}

// WithS3 returns the catalog with the settings for a warehouse in s.
func (c Catalog) WithS3(s *S3) Catalog {
	c.Config, c.PyIceberg = maps.Clone(c.Config), maps.Clone(c.PyIceberg)
	maps.Copy(c.Config, s.Config())
	maps.Copy(c.PyIceberg, s.PyIceberg())
	return c
}

// RESTCatalog starts SeaweedFS, and returns its Iceberg REST catalog as "lake".
// That catalog loses commits that race, so give each table one writer.
func RESTCatalog(t testing.TB) Catalog {
	t.Helper()
	weed := Tool(t, "weed")
	portFlags := []string{
		"s3.port", "s3.port.iceberg", "s3.port.grpc", "master.port", "master.port.grpc",
		"volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
	}
	ports := FreePorts(t, len(portFlags))
	store, uri := newS3(t, ports[0]), "http://127.0.0.1:"+ports[1]

	dir := t.TempDir()
	identities := filepath.Join(dir, "identities.json")
	admin := fmt.Sprintf(`{"identities":[{"name":"admin","credentials":[{"accessKey":%q,"secretKey":%q}],`+
		`"actions":["Admin","Read","Write","List","Tagging"]}]}`, store.AccessKey, store.SecretKey)
	if err := os.WriteFile(identities, []byte(admin), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(weed, "-logtostderr", "server", "-dir="+dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=200",
		"-filer", "-s3", "-s3.config="+identities)
	for i, flag := range portFlags {
		cmd.Args = append(cmd.Args, "-"+flag+"="+ports[i])
	}
	cmd.Dir, cmd.Env = dir, Env()
	t.Cleanup(func() { removeWeedSockets(ports) })
	made := false
	serve(t, cmd, syscall.SIGKILL, func() bool {
		made = made || store.signedCall(t, http.MethodPut, store.Endpoint+"/buckets", `{"name":"`+store.Bucket+`"}`)
		return made && store.signedCall(t, http.MethodGet, uri+"/v1/config", "")
	})

	warehouse := store.URL("")
	return Catalog{
		Name: "lake",
		Config: map[string]any{
			"connector": "iceberg", "catalog-type": "rest", "uri": uri, "warehouse": warehouse, "prefix": store.Bucket,
		},
		PyIceberg: map[string]string{"type": "rest", "uri": uri, "warehouse": warehouse, "prefix": store.Bucket},
	}.WithS3(store)
}

// removeWeedSockets removes the socket that SeaweedFS leaves in /tmp for each port.
func removeWeedSockets(ports []string) {
	for _, port := range ports {
		sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
		for _, socket := range sockets {
			_ = os.Remove(socket)
		}
	}
}

// signedCall makes a request of the S3 Tables API, and reports whether it succeeded.
func (s *S3) signedCall(t testing.TB, method, url, body string) bool {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	sum := sha256.Sum256([]byte(body))
	hash := hex.EncodeToString(sum[:])
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Amz-Content-Sha256", hash)
	if err := v4.NewSigner().SignHTTP(t.Context(), s.credentials(), req, hash, "s3tables", s.Region, time.Now()); err != nil {
		t.Fatal(err)
	}
	return succeeds(req)
}
