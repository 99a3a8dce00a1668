package cluster

import (
	"errors"
	"fmt"
)

var (
	// ErrUnavailable marks a request that needs a quorum, while there is none in reach.
	ErrUnavailable = errors.New("the cluster has no quorum")
	// ErrDiskFull marks a write that was refused for want of room. It is also [ErrUnavailable].
	ErrDiskFull = errorf(ErrUnavailable, "the disk is full")
	// ErrMember refuses a lone node on the data directory of a cluster's member.
	ErrMember = errors.New("it belongs to a member of a cluster, which cannot act alone. Start it with `runnel server` and its cluster flags, " +
		"or reach the cluster with --server. If the other members are lost for good, run `runnel cluster recover`")
	// ErrLeft is why a node stops that was asked to leave.
	ErrLeft = errors.New("this node has left the cluster")

	// errNotLogged marks a request that surely had no effect, and may be sent to the next leader.
	errNotLogged = errorf(ErrUnavailable, "the leader has changed")
	errClosed    = errorf(ErrUnavailable, "the node is shutting down")
	errNoLeader  = errorf(ErrUnavailable, "the cluster has no quorum, so nothing was done: "+
		"start more than half of its masters; `runnel cluster status` shows which are missing")
	errWrongToken = errors.New("its RUNNEL_JOIN_TOKEN differs from this node's: give every node the same token")
)

type classified struct {
	text  string
	class error
}

func (c *classified) Error() string { return c.text }

func (c *classified) Unwrap() error { return c.class }

// errorf returns an error of a class, whose text does not name the class.
func errorf(class error, format string, args ...any) error {
	return &classified{fmt.Sprintf(format, args...), class}
}
