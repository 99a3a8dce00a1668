package faults

import (
	"bytes"
	"io"
	"regexp"
	"strconv"

	"github.com/runnelhq/runnel/test/testbed"
)

// A step is the part of checkpoint n that a flow has entered.
type step struct {
	name string
	n    uint64
}

// steps follows the checkpoints in a node's debug log, without those of error sinks.
type steps struct {
	log    io.Reader
	unread []byte
	last   map[string]step
	// decided is the last checkpoint of each flow that the node has asked the cluster to decide.
	decided map[string]uint64
}

func newSteps(n *testbed.Node) *steps {
	return &steps{log: n.OpenLog(), last: map[string]step{}, decided: map[string]uint64{}}
}

var stepLine = regexp.MustCompile(`checkpoint: flow=(\S+) step=(\S+) n=(\d+) node=sink\n`)

// of returns the last step of a flow on this node.
func (s *steps) of(f *flow) step {
	more, _ := io.ReadAll(s.log) // what is missed comes next time
	s.unread = append(s.unread, more...)
	whole := bytes.LastIndexByte(s.unread, '\n') + 1
	for _, match := range stepLine.FindAllStringSubmatch(string(s.unread[:whole]), -1) {
		n, _ := strconv.ParseUint(match[3], 10, 64)
		if s.last[match[1]] = (step{match[2], n}); match[2] == "decide" {
			s.decided[match[1]] = n
		}
	}
	s.unread = s.unread[whole:]
	return s.last[f.name]
}
