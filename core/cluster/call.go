package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/runnelhq/runnel/core/state"
)

// A procedure is what one node does for another, or for itself.
type procedure[In, Out any] struct {
	name string
	run  func(*Node, context.Context, In) (Out, error)
}

// These are functions, since some procedures call others.
func proposeCall() procedure[proposal, receipt] {
	return procedure[proposal, receipt]{"propose", (*Node).propose}
}

func readCall() procedure[struct{}, readPoint] {
	return procedure[struct{}, readPoint]{"read", (*Node).readPoint}
}

func admitCall() procedure[application, struct{}] {
	return procedure[application, struct{}]{"admit", (*Node).admit}
}

func removeCall() procedure[removal, struct{}] {
	return procedure[removal, struct{}]{"remove", (*Node).remove}
}

func reportCall() procedure[struct{}, report] {
	return procedure[struct{}, report]{"report", (*Node).report}
}

func (n *Node) serveCalls() {
	proposeCall().serve(n)
	readCall().serve(n)
	admitCall().serve(n)
	removeCall().serve(n)
	reportCall().serve(n)
}

// classes are the kinds of error that keep their identity between nodes. The narrower come first.
var classes = []struct {
	name  string
	class error
}{
	{"notLogged", errNotLogged}, {"diskFull", ErrDiskFull}, {"unavailable", ErrUnavailable},
	{"conflict", state.ErrConflict}, {"missing", state.ErrMissing}, {"deposed", state.ErrDeposed},
}

// failure is an error as it is sent.
type failure struct {
	Text  string `json:"text"`
	Class string `json:"class,omitempty"`
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	for _, c := range classes {
		if errors.Is(err, c.class) {
			return &failure{err.Error(), c.name}
		}
	}
	return &failure{Text: err.Error()}
}

func (f *failure) err() error {
	if f == nil {
		return nil
	}
	for _, c := range classes {
		if c.name == f.Class {
			return errorf(c.class, "%s", f.Text)
		}
	}
	return errors.New(f.Text)
}

type result[Out any] struct {
	Out     Out      `json:"out"`
	Failure *failure `json:"failure,omitempty"`
}

// encodeRequest leaves a proposal as it is. Most requests are that, and JSON would scan each three times more.
func encodeRequest(in any) ([]byte, error) {
	if p, ok := in.(proposal); ok {
		return p, nil
	}
	return json.Marshal(in)
}

func readRequest(r io.Reader, in any) (err error) {
	if p, ok := in.(*proposal); ok {
		*p, err = io.ReadAll(r)
		return err
	}
	return json.NewDecoder(r).Decode(in)
}

func (p procedure[In, Out]) serve(n *Node) {
	n.mux.HandleFunc("POST /cluster/v1/"+p.name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := readRequest(r.Body, &in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		out, err := p.run(n, r.Context(), in)
		_ = json.NewEncoder(w).Encode(result[Out]{out, failureOf(err)})
	})
}

// at has a node run the procedure. If it could not be asked, the error is errNotLogged;
// if its answer was lost, ErrUnavailable.
func (p procedure[In, Out]) at(ctx context.Context, n *Node, node string, in In) (out Out, err error) {
	if node == n.id {
		return p.run(n, ctx, in)
	}
	body, err := encodeRequest(in)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+node+"/cluster/v1/"+p.name, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	resp, err := n.client.Do(req)
	if unsent, ok := errors.AsType[dialError](err); ok {
		return out, errorf(errNotLogged, "cannot %v", unsent)
	} else if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(resp.Body)
	}
	if err != nil {
		return out, errorf(ErrUnavailable, "node %s did not answer", n.contactOf(node).Name)
	}
	var r result[Out]
	if resp.StatusCode != http.StatusOK || json.Unmarshal(body, &r) != nil {
		return out, fmt.Errorf("node %s answered %s: %.200s", n.contactOf(node).Name, resp.Status, body)
	}
	return r.Out, r.Failure.err()
}

// atLeader has the leader run a procedure that is safe to repeat, and follows it through elections.
func (p procedure[In, Out]) atLeader(ctx context.Context, n *Node, in In) (out Out, err error) {
	for {
		e, err := n.awaitLeader(ctx)
		if err != nil {
			return out, err
		}
		during, cancel := within(ctx, e.ctx)
		out, err = p.at(during, n, e.leader, in)
		cancel()
		if !errors.Is(err, ErrUnavailable) || errors.Is(err, ErrDiskFull) {
			return out, err
		} else if !pause(ctx, retryPause) {
			return out, errorf(ErrUnavailable, "%v: %v", ErrUnavailable, err)
		}
	}
}
