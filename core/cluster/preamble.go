package cluster

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
)

// After the TLS handshake the caller sends a preamble, and is sent an answer. Each is the magic,
// a version, a 16-bit length and that much JSON. From then on the connection is its handler's.
const (
	magic       = "RNL"
	wireVersion = 1
)

// The kinds of connection that the package itself serves.
const (
	kindHello  = "cluster.hello"
	kindRaft   = "cluster.raft"
	kindHTTP   = "cluster.http"
	kindHealth = "cluster.health"
)

type preamble struct {
	Kind string `json:"kind"`
	From string `json:"from"`
	// To is empty in a hello, which is for whoever lives at an address.
	To      string `json:"to,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// The contact is the caller's.
	contact
	Proof []byte `json:"proof"`
	// Ask, in a hello, asks for a pledge.
	Ask *pledge `json:"ask,omitempty"`
}

type answer struct {
	Refusal refusal `json:"refusal,omitempty"`
	// Card answers a hello, even one that is refused.
	Card *card `json:"card,omitempty"`
}

// A refusal is why a node turns a connection away.
type refusal string

const (
	otherKey     refusal = "key"
	otherCluster refusal = "cluster"
	otherNode    refusal = "node"
	removed      refusal = "removed"
	notServed    refusal = "kind"
)

func (r refusal) Error() string {
	switch r {
	case otherKey:
		return "its master key differs from this node's: give every node the same RUNNEL_MASTER_KEY, or the same master.key file"
	case otherCluster:
		return "it belongs to another cluster"
	case otherNode:
		return "another node has its address now"
	case removed:
		return "it says that this node was removed"
	case notServed:
		return "it does not serve this yet"
	}
	return fmt.Sprintf("it refuses: %.80q", string(r))
}

func writeFrame(w io.Writer, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	} else if len(data) > math.MaxUint16 {
		return fmt.Errorf("a preamble of %d bytes is too long", len(data))
	}
	head := binary.BigEndian.AppendUint16(append([]byte(magic), wireVersion), uint16(len(data)))
	_, err = w.Write(append(head, data...))
	return err
}

var errWireVersion = errors.New("it speaks another version of the cluster protocol: upgrade the older node")

// readFrame reads no byte beyond the frame.
func readFrame(r io.Reader, into any) error {
	var head [len(magic) + 3]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return err
	} else if string(head[:len(magic)]) != magic {
		return errors.New("it is no Runnel node")
	} else if head[len(magic)] != wireVersion {
		return errWireVersion
	}
	data := make([]byte, binary.BigEndian.Uint16(head[len(magic)+1:]))
	if _, err := io.ReadFull(r, data); err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func readPreamble(r io.Reader) (p preamble, err error) {
	if err = readFrame(r, &p); err == nil && (p.Kind == "" || p.From == "" || p.Ask != nil && (p.Ask.Cluster == "" || len(p.Ask.Founders) == 0)) {
		err = errors.New("an incomplete preamble")
	}
	return p, err
}
