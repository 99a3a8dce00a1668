package service

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/runnelhq/runnel/core/state"
)

// ask calls another node. Without a request it is a GET.
func (s *Service) ask(ctx context.Context, node, path string, request, answer any) error {
	method, body := http.MethodGet, []byte(nil)
	if request != nil {
		method = http.MethodPost
		body, _ = json.Marshal(request) // they are plain values
	}
	r, err := http.NewRequestWithContext(ctx, method, "http://"+node+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := s.node.Client().Do(r)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("node %s answers %s", s.nameOf(node), response.Status)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

// ServePeers lets the other nodes call a handler. The hub must be a server.
func (s *Service) ServePeers(pattern string, h http.Handler) { s.node.Mux().Handle(pattern, h) }

// PeerTransport reaches such a handler, as http://NODE/path.
func (s *Service) PeerTransport() http.RoundTripper { return s.node.Client().Transport }

// Coordinator returns the node that runs a flow or a job, if that is another. With
// orLast, it may be the one that did until the run ended.
func (s *Service) Coordinator(flow, jobID string, orLast bool) (node string) {
	if !s.serving.Load() {
		return ""
	}
	s.node.View(func(all *state.State) {
		run, _ := all.Job(jobID)
		if f := all.Flows[flow]; f != nil {
			run = f.LastRun
		}
		if (orLast || run.Resumes()) && run.Worker != s.node.ID() && !all.Cluster.Lost(run.Worker) {
			node = run.Worker
		}
	})
	return node
}

// takeUpWait is how long a request waits for this node to take up a run that it has been given.
const takeUpWait = 15 * time.Second

// awaitJob returns once a flow has its job in this process, or is to have none.
func (s *Service) awaitJob(ctx context.Context, name string) {
	for deadline := time.Now().Add(takeUpWait); s.Ready() == nil && ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if f, _ := s.lookUp(name); !f.Resumes() || f.Worker != s.node.ID() || s.executing(f.Status) != nil {
			return
		}
	}
}

// jobOrClaim returns a flow's job or, if it is stopped, keeps it so until release. The caller holds its lock.
func (s *Service) jobOrClaim(f Flow) (job *Job, release func(), err error) {
	if job = s.running(f.Name); job != nil {
		return job, func() {}, nil
	} else if s.background != nil && f.Resumes() {
		return nil, nil, errMoving(f)
	}
	release, err = s.claim(f.Name)
	return nil, release, err
}

func errMoving(f Flow) error {
	return errorf(ErrConflict, "flow %s is between two workers; try again once it is reading", f.Name)
}
