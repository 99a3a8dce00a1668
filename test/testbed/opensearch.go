package testbed

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// OpenSearch is a cluster of one node, without authentication. It takes a while to
// start, so share it among subtests.
type OpenSearch struct {
	URL string // such as http://127.0.0.1:40000
}

// StartOpenSearch starts an empty cluster.
func StartOpenSearch(t testing.TB) *OpenSearch {
	t.Helper()
	installed := filepath.Join(Home(), "opensearch")
	if _, err := os.Stat(filepath.Join(installed, "libexec", "opensearch")); err != nil {
		missing(t, fmt.Errorf("opensearch is not installed: %w", err))
	}
	// It refuses root as PostgreSQL does, and another account may not reach root's home. So
	// it runs from a copy, made of hard links where that can be.
	dir, owner := postgresFolder(t)
	prefix := filepath.Join(dir, "prefix")
	home, config := filepath.Join(prefix, "libexec", "opensearch"), filepath.Join(dir, "config")
	run := func(as *syscall.Credential, script string) {
		cmd := exec.Command("sh", "-ec", script, "sh", installed, prefix, home, config)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: as}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("copy OpenSearch: %v\n%s", err, out)
		}
	}
	run(nil, `cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$1" "$2"; }; mkdir -p "$3/plugins" "$3/extensions"`)
	run(owner, `cp -R "$3/config" "$4"; mkdir tmp`)
	options := filepath.Join(config, "jvm.options")
	text, err := os.ReadFile(options)
	if err == nil {
		err = os.WriteFile(options, regexp.MustCompile(`(?m)^.*(gc\.log|HeapDump).*$`).ReplaceAll(text, nil), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}

	ports := FreePorts(t, 2)
	cmd := exec.Command(filepath.Join(home, "bin", "opensearch"), "-Ediscovery.type=single-node", "-Enetwork.host=127.0.0.1",
		"-Ehttp.port="+ports[0], "-Etransport.port="+ports[1], "-Epath.data="+filepath.Join(dir, "data"), "-Epath.logs="+filepath.Join(dir, "logs"),
		"-Ecluster.routing.allocation.disk.threshold_enabled=false", "-Ehttp.max_content_length=16mb")
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
	cmd.Env = Env("HOME="+dir, "TMPDIR="+filepath.Join(dir, "tmp"), "OPENSEARCH_TMPDIR="+filepath.Join(dir, "tmp"), "OPENSEARCH_PATH_CONF="+config,
		"OPENSEARCH_JAVA_HOME="+filepath.Join(prefix, "lib", "jvm"), "OPENSEARCH_JAVA_OPTS=-Xms768m -Xmx768m -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=128m")
	s := &OpenSearch{URL: "http://127.0.0.1:" + ports[0]}
	health, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/_cluster/health?wait_for_status=green", nil)
	if err != nil {
		t.Fatal(err)
	}
	serve(t, cmd, syscall.SIGKILL, func() bool { return succeeds(health) })
	return s
}

// Try sends "METHOD /path" with a JSON body, which may be empty. Any answer but a 2xx is an error.
func (s *OpenSearch) Try(route, body string) ([]byte, error) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Timeout: Patience}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s: %.1000s", route, resp.Status, answer)
	}
	return answer, err
}

// Do is Try for a request that must succeed.
func (s *OpenSearch) Do(t testing.TB, route, body string) []byte {
	t.Helper()
	answer, err := s.Try(route, body)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

// Read returns the documents of an index by their ids, as they were sent. A missing index has none.
func (s *OpenSearch) Read(index string) (map[string]json.RawMessage, error) {
	if _, err := s.Try("POST /"+index+"/_refresh?ignore_unavailable=true", ""); err != nil {
		return nil, err
	}
	docs := map[string]json.RawMessage{}
	route, body := "POST /"+index+"/_search?scroll=1m&ignore_unavailable=true", `{"size":5000,"sort":["_doc"]}`
	for {
		text, err := s.Try(route, body)
		if err != nil {
			return nil, err
		}
		var page struct {
			Scroll string `json:"_scroll_id"`
			Hits   struct {
				Hits []struct {
					ID     string          `json:"_id"`
					Source json.RawMessage `json:"_source"`
				}
			}
		}
		if err := json.Unmarshal(text, &page); err != nil || page.Scroll == "" {
			return docs, err
		} else if len(page.Hits.Hits) == 0 {
			_, err = s.Try("DELETE /_search/scroll", fmt.Sprintf(`{"scroll_id":%q}`, page.Scroll))
			return docs, err
		}
		for _, hit := range page.Hits.Hits {
			docs[hit.ID] = hit.Source
		}
		route, body = "POST /_search/scroll", fmt.Sprintf(`{"scroll":"1m","scroll_id":%q}`, page.Scroll)
	}
}

// Documents is Read as lines of "ID DOCUMENT", in no order.
func (s *OpenSearch) Documents(t testing.TB, index string) (lines []string) {
	t.Helper()
	docs, err := s.Read(index)
	if err != nil {
		t.Fatal(err)
	}
	for id, doc := range docs {
		lines = append(lines, id+" "+string(doc))
	}
	return lines
}
