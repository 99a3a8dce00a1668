package postgres

import (
	"context"
	"slices"
	"sync"

	"github.com/runnelhq/runnel/sdk"
)

// requests holds the reload requests that the reader has yet to take.
type requests struct {
	mu   sync.Mutex
	list []sdk.ReloadRequest
}

func (s *source) Reload(_ context.Context, req sdk.ReloadRequest) error {
	s.requests.mu.Lock()
	defer s.requests.mu.Unlock()
	s.requests.list = append(s.requests.list, req)
	return nil
}

func (q *requests) wantAll() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.list, func(req sdk.ReloadRequest) bool { return len(req.Datasets) == 0 })
}

func (q *requests) take() (list []sdk.ReloadRequest) {
	q.mu.Lock()
	defer q.mu.Unlock()
	list, q.list = q.list, nil
	return list
}

// takeRequests marks the tables to load. A target that keeps every change first gets
// those up to the snapshot; to a replica they would only be work.
func (r *reader) takeRequests(ctx context.Context) error {
	list := r.requests.take()
	if len(list) == 0 {
		return nil
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	for _, req := range list {
		for _, t := range r.tables {
			switch {
			case len(req.Datasets) > 0 && !slices.Contains(req.Datasets, t.Dataset):
			case t.streams() && !t.needs.Latest:
				t.Wanted = true
			default:
				r.reload(t)
				t.refused = nil
			}
		}
		r.reloadTaken = req.ID
	}
	if err := r.reconcile(ctx); err != nil {
		return err
	}
	return r.flush(ctx)
}
