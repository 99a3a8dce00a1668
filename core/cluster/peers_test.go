package cluster

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
)

func echo(conn net.Conn, from string) {
	defer conn.Close()
	_, _ = io.WriteString(conn, from)
	_, _ = io.Copy(conn, conn)
}

func wantReach(t *testing.T, from, to *Node) {
	t.Helper()
	conn, err := from.Dial(t.Context(), to.id, "echo")
	must(t, err)
	defer conn.Close()
	sent := make([]byte, 1<<20)
	_, _ = rand.Read(sent)
	go func() { _, _ = conn.Write(sent) }()
	got := make([]byte, len(from.id)+len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, append([]byte(from.id), sent...)) {
		t.Errorf("the echo differs: %v", err)
	}
	resp, err := from.Client().Get("http://" + to.id + "/who")
	must(t, err)
	defer resp.Body.Close()
	if who, _ := io.ReadAll(resp.Body); string(who) != to.id {
		t.Errorf("%s answers in place of %s", who, to.id)
	}
}

func serveEcho(n *Node) {
	n.Handle("echo", echo)
	n.Mux().HandleFunc("GET /who", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, n.id) })
}

func TestStreamsAndRequestsReachTheirNode(t *testing.T) {
	members := plan(t, 2)
	start(members...)
	a, b := members[0], members[1]
	_, err := a.Dial(t.Context(), b.id, "echo")
	wantError(t, err, notServed, "n2")
	lone := open(t, t.TempDir())
	defer lone.Close()
	for _, n := range []*Node{a.Node, b.Node, lone} {
		serveEcho(n)
		wantReach(t, n, n)
	}
	wantReach(t, a.Node, b.Node)
	_, err = a.Dial(t.Context(), "nobody", "echo")
	wantError(t, err, nil, "not known")
	_, _, err = a.connect(t.Context(), b.gate.Address, preamble{Kind: "echo", To: "its-former-self"})
	wantError(t, err, otherNode)

	conn, err := a.Dial(t.Context(), b.id, "echo")
	must(t, err)
	b.kill()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, net.ErrClosed) {
		t.Errorf("a stream to a stopped node ends with %v", err)
	}
}

func TestACallerWithoutTheTokensCertificateIsNotServed(t *testing.T) {
	m := plan(t, 1)[0]
	start(m)
	other, err := tlsFrom("the-token-of-somebody-else")
	must(t, err)
	for _, certificates := range [][]tls.Certificate{nil, other.Certificates} {
		conn, err := tls.Dial("tcp", m.listener.Addr().String(), &tls.Config{RootCAs: m.tls.RootCAs, ServerName: "x" + nameSuffix, Certificates: certificates})
		must(t, err)
		if a, err := m.introduce(conn, preamble{Kind: kindHello}); err == nil || a.Card != nil {
			t.Errorf("it is answered with %+v", a)
		}
		_ = conn.Close()
	}
}

func FuzzPreamble(f *testing.F) {
	for _, p := range []preamble{
		{Kind: kindRaft, From: "a", To: "b", Cluster: "c", contact: contact{"n1", "10.0.0.1:7000"}, Proof: []byte{1}},
		{Kind: kindHello, From: "a", Ask: &pledge{"c", []string{"a", "b"}}},
		{Kind: kindHello, From: "a", Ask: &pledge{}},
	} {
		var frame bytes.Buffer
		if err := writeFrame(&frame, p); err != nil {
			f.Fatal(err)
		}
		f.Add(append(frame.Bytes(), "rows"...))
	}
	f.Add([]byte("RNL\x02\x00\x02{}"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		p, err := readPreamble(r)
		if err != nil {
			return
		} else if read := len(data) - r.Len(); read != 6+int(data[4])<<8+int(data[5]) {
			t.Fatalf("it read %d bytes of %q", read, data)
		} else if p.From == "" || p.Ask != nil && len(p.Ask.Founders) == 0 {
			t.Fatalf("it took %+v", p)
		}
		var frame bytes.Buffer
		if writeFrame(&frame, p) != nil {
			return // escapes made it too long
		} else if again, err := readPreamble(&frame); err != nil || !reflect.DeepEqual(again, p) {
			t.Fatalf("%+v comes back as %+v: %v", p, again, err)
		}
	})
}

func TestALogTailKeepsTheLastLines(t *testing.T) {
	var tail LogTail
	for i := range TailLines + 5 {
		fmt.Fprintln(&tail, i)
	}
	fmt.Fprintf(&tail, "two\n%s\n", strings.Repeat("x", 2*longestLine))
	if got := tail.Last(3); !slices.Equal(got, []string{fmt.Sprint(TailLines + 4), "two", strings.Repeat("x", longestLine)}) {
		t.Errorf("got %.20q", got)
	}
	if got := tail.Last(2 * TailLines); len(got) != TailLines || got[0] != "7" {
		t.Errorf("got %d lines from %q", len(got), got[0])
	}
}

func BenchmarkStream(b *testing.B) {
	config := Config{Listen: "127.0.0.1:0", Master: true, Token: testToken, Key: keyOf(b, "a-master-key-for-the-tests")}
	n, err := Listen(b.TempDir(), config, hclog.NewNullLogger())
	must(b, err)
	defer n.Close()
	must(b, n.Enter(b.Context()))
	n.Handle("sink", func(conn net.Conn, _ string) {
		defer conn.Close()
		_, _ = io.Copy(io.Discard, conn)
	})
	conn, err := n.Dial(b.Context(), n.id, "sink")
	must(b, err)
	batch := make([]byte, 1<<20)
	b.SetBytes(int64(len(batch)))
	for b.Loop() {
		_, err := conn.Write(batch)
		must(b, err)
	}
}
