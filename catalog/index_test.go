package catalog

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/sdk/trust"
)

func TestAnIndexReadsAlikeFromAFolderAndOverHTTP(t *testing.T) {
	signer, rules := newSigner(t)
	dir := t.TempDir()
	publish := func(version, content string) error {
		name := Release{Name: "acme", Version: version}.FileName()
		must(t, os.WriteFile(filepath.Join(dir, name), pack(t, manifest(version), signer, content, Platform), 0o600))
		_, err := AddToIndex(dir, name)
		return err
	}
	for _, version := range []string{"1.10.0", "1.9.0+x", "1.10.0", "1.10.0-rc.1"} {
		must(t, publish(version, ""))
	}
	files := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer files.Close()
	// As hosts of files do, it sends each download on to another server.
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, files.URL+strings.TrimPrefix(r.URL.Path, "/plugins"), http.StatusFound)
	}))
	defer front.Close()

	policy := trust.Policy{Confined: true}
	for _, location := range []string{dir + "/", front.URL + "/plugins/index.json?token=x"} {
		entries, err := ReadIndex(t.Context(), CleanIndex(location), policy)
		must(t, err)
		var versions []string
		for _, e := range entries {
			in, err := Open(t.Context(), e.Location(), policy)
			must(t, err)
			in.Digest = e.Checksum
			staged, err := NewStore(t.TempDir()).Unpack(in, rules)
			must(t, errors.Join(err, in.Close()))
			versions = append(versions, staged.Version)
		}
		if want := []string{"1.9.0+x", "1.10.0-rc.1", "1.10.0"}; !slices.Equal(versions, want) {
			t.Errorf("%s has %v, want %v", location, versions, want)
		}
	}
	wantError(t, publish("1.10.0", "other"), "already, with other binaries")

	policy.Deny = []string{strings.TrimPrefix(files.URL, "http://")}
	if _, err := ReadIndex(t.Context(), front.URL+"/plugins", policy); !trust.Refused(err) {
		t.Errorf("a redirect to a denied address gives %v", err)
	}
}

func TestADownloadThatFailsSaysHowAndShowsNoSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/cut":
			w.Header().Set("Content-Length", "1000")
			_, _ = w.Write([]byte("some"))
		case "/drop/index.json":
			panic(http.ErrAbortHandler)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	in, err := Open(t.Context(), server.URL+"/cut", trust.Policy{})
	must(t, err)
	defer in.Close()
	_, err = io.ReadAll(in)
	if wantError(t, err, "the download was cut short"); !errors.Is(err, ErrUnreachable) {
		t.Errorf("%v is no outage", err)
	}
	for path, want := range map[string]string{"/drop": "EOF", "/absent": "404 Not Found"} {
		_, err := ReadIndex(t.Context(), strings.Replace(server.URL, "//", "//hunter:hunter2@", 1)+path+"?token=hunter3", trust.Policy{})
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter") {
			t.Error(err)
		}
	}
}

func TestAnIndexNamesNoFileOutsideItsFolder(t *testing.T) {
	for _, file := range []string{"../x", "/x", "a/b", "", ".", "..", `..\x`} {
		_, err := readEntries(bytes.NewReader(encode(index{format, []Entry{{Release: manifest("1.0.0").Release(), File: file}}})))
		wantError(t, err, "no name in the index's folder")
	}
}

func TestRanges(t *testing.T) {
	all := []string{"1.0.0", "1.2.0", "1.2.0+b", "1.10.0", "2.0.0-rc.1", "2.0.0"}
	for text, want := range map[string]string{
		"": "1.0.0 1.2.0 1.2.0+b 1.10.0 2.0.0", "^1.2": "1.2.0 1.2.0+b 1.10.0", "1.2": "1.2.0 1.2.0+b", ">=1.2,<1.10": "1.2.0 1.2.0+b",
		"1.2.0+b": "1.2.0+b", "2.0.0-rc.1": "2.0.0-rc.1", "v2.0.0": "2.0.0",
	} {
		within, err := Range(text)
		must(t, err)
		if got := strings.Join(slices.DeleteFunc(slices.Clone(all), func(v string) bool { return !within(v) }), " "); got != want {
			t.Errorf("%q has %s, want %s", text, got, want)
		}
	}
	_, err := Range("newest")
	wantError(t, err, "no version or range")
}

func FuzzReadIndex(f *testing.F) {
	f.Add(encode(index{format, []Entry{{Release: manifest("1.0.0").Release(), File: "a.tar.gz"}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := readEntries(bytes.NewReader(data))
		for _, e := range entries {
			if e.Index = "/index"; filepath.Dir(e.Location()) != e.Index {
				t.Errorf("%q leads to %s", e.File, e.Location())
			}
		}
	})
}
