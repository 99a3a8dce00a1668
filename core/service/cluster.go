package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// leaveWait is how long a request waits for a node to leave. A proxy may not wait much longer.
const leaveWait = 30 * time.Second

// Topology is the cluster as this node sees it.
type Topology struct {
	cluster.Topology
	Members []Member
}

// Member is a node, and its part in the cluster.
type Member struct {
	cluster.Member
	Leads, Removed bool
	// Jobs counts the runs that it coordinates.
	Jobs int
}

func (s *Service) clusterFor(ctx context.Context, who iam.Principal, action, resource string) (*cluster.Node, error) {
	node, err := s.own(ctx, false)
	if err != nil {
		return nil, err
	}
	return node, s.RequireAdmin(ctx, who, action, resource)
}

// Topology describes the cluster, for an admin. It needs no quorum.
func (s *Service) Topology(ctx context.Context, who iam.Principal) (Topology, error) {
	if _, err := s.clusterFor(ctx, who, "cluster:Read", "cluster"); err != nil {
		return Topology{}, err
	}
	return s.topology(ctx), nil
}

func (s *Service) topology(ctx context.Context) Topology {
	t := Topology{Topology: s.node.Topology(ctx)}
	for _, m := range t.Topology.Members {
		t.Members = append(t.Members, Member{Member: m, Leads: m.ID == t.Leader, Jobs: s.jobsOn(m.ID)})
	}
	return t
}

func (s *Service) jobsOn(id string) (jobs int) {
	s.node.View(func(all *state.State) {
		for _, f := range all.Flows {
			if f.LastRun.Status == state.Running && f.LastRun.Worker == id {
				jobs++
			}
		}
	})
	return jobs
}

// Maintenance reports whether new jobs are refused.
func (s *Service) Maintenance(ctx context.Context) (enabled bool, err error) {
	err = s.readState(ctx, func(all *state.State) { enabled = all.Cluster.Maintenance })
	return enabled, err
}

// SetMaintenance makes every node refuse new jobs, or take them again.
func (s *Service) SetMaintenance(ctx context.Context, who iam.Principal, enabled bool) error {
	action := map[bool]string{true: "cluster:BeginMaintenance", false: "cluster:EndMaintenance"}[enabled]
	if _, err := s.clusterFor(ctx, who, action, "cluster"); err != nil {
		return err
	}
	return s.audit(ctx, who, audit.Event{Action: action, Resource: "cluster"}, s.changeCluster(ctx, state.ClusterCommand{Maintenance: &enabled}))
}

func (s *Service) changeCluster(ctx context.Context, c state.ClusterCommand) error {
	return s.applyCommand(ctx, state.Command{Cluster: &c})
}

func (s *Service) findNode(ctx context.Context, who iam.Principal, action, name string) (state.Node, error) {
	node, err := s.clusterFor(ctx, who, action, "node:"+name)
	if err != nil {
		return state.Node{}, err
	}
	found, err := node.Find(name)
	if err != nil {
		return found, errorf(ErrNotFound, "%w", err)
	}
	return found, nil
}

// changeNode audits a change, and returns the node as it is afterwards.
func (s *Service) changeNode(ctx context.Context, who iam.Principal, action, name string, change func(state.Node) error) (Member, error) {
	node, err := s.findNode(ctx, who, action, name)
	if err != nil {
		return Member{}, err
	} else if err := s.audit(ctx, who, audit.Event{Action: action, Resource: "node:" + node.Name}, change(node)); err != nil {
		return Member{}, err
	}
	return s.member(ctx, node), nil
}

func (s *Service) member(ctx context.Context, node state.Node) Member {
	if !s.gone(node.ID) {
		members := s.topology(ctx).Members
		if i := slices.IndexFunc(members, func(m Member) bool { return m.ID == node.ID }); i >= 0 {
			return members[i]
		}
	}
	return Member{Member: cluster.Member{Node: node}, Removed: true}
}

// gone reports whether a node was removed. This node's own state never says that of itself.
func (s *Service) gone(id string) (gone bool) {
	s.node.View(func(all *state.State) { gone = slices.Contains(all.Cluster.Removed, id) })
	return gone || id == s.node.ID() && errors.Is(s.node.Err(), cluster.ErrLeft)
}

// DrainNode has a node's work moved to others. It stays drained through restarts.
func (s *Service) DrainNode(ctx context.Context, who iam.Principal, name string) (Member, error) {
	return s.changeNode(ctx, who, "cluster:DrainNode", name, func(n state.Node) error {
		if err := s.othersCanWork(n); err != nil {
			return err
		}
		return s.changeCluster(ctx, state.ClusterCommand{Drain: n.ID})
	})
}

func (s *Service) othersCanWork(n state.Node) (err error) {
	s.node.View(func(all *state.State) {
		if slices.Equal(all.Cluster.Workers(), []string{n.ID}) {
			err = errorf(ErrConflict, "node %s is the only worker that takes work: start or undrain another first. "+
				"To refuse new jobs, run `runnel cluster maintenance on`", n.Name)
		}
	})
	return err
}

// UndrainNode lets a node take work again, and calls off its leaving.
func (s *Service) UndrainNode(ctx context.Context, who iam.Principal, name string) (Member, error) {
	return s.changeNode(ctx, who, "cluster:UndrainNode", name, func(n state.Node) error {
		return s.changeCluster(ctx, state.ClusterCommand{Undrain: n.ID})
	})
}

// RemoveNode ends the membership of a dead node.
func (s *Service) RemoveNode(ctx context.Context, who iam.Principal, name string) (Member, error) {
	return s.changeNode(ctx, who, "cluster:RemoveNode", name, func(n state.Node) error { return s.node.Remove(ctx, n.ID) })
}

// LeaveNode has a running node hand on its work, leave and exit, and waits a while for that.
func (s *Service) LeaveNode(ctx context.Context, who iam.Principal, name string) (Member, error) {
	m, err := s.changeNode(ctx, who, "cluster:LeaveNode", name, func(n state.Node) error {
		if !s.member(ctx, n).Answered {
			return errorf(ErrConflict, "node %s does not answer, so it cannot hand on its work: if it is dead, run `runnel cluster remove %[1]s`", n.Name)
		} else if err := s.node.CanSpare(ctx, n); err != nil {
			return err
		} else if err := s.othersCanWork(n); err != nil {
			return err
		} else if err := s.canSpareFiles(n); err != nil {
			return err
		}
		return s.changeCluster(ctx, state.ClusterCommand{Leave: n.ID})
	})
	if err != nil {
		return m, err
	}
	for late := time.After(leaveWait); ; {
		changed := s.node.Changed()
		if now, _ := s.node.Find(m.ID); !s.gone(m.ID) && now.Leaving {
			select {
			case <-changed:
				continue
			case <-s.node.Done():
			case <-late:
			case <-ctx.Done():
			}
		}
		return s.member(ctx, m.Node), nil
	}
}

// leaveWhenAsked removes this node from the cluster, once it is to leave and has no work.
func (s *Service) leaveWhenAsked(ctx context.Context) {
	for warned := ""; ; {
		changed := s.node.Changed()
		var again <-chan time.Time
		if self, _ := s.node.Find(s.node.ID()); self.Leaving {
			if s.jobsOn(self.ID) == 0 && !s.busy() {
				err := s.files.HandOver(ctx, fileRules)
				if err == nil {
					err = s.node.Leave(ctx)
				}
				if err == nil {
					return
				} else if err.Error() != warned {
					warned = err.Error()
					s.opts.Log.Warn("cannot leave the cluster yet", "cause", err)
				}
			}
			again = time.After(200 * time.Millisecond)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// NodeLog returns the last lines of a server's own log, for an admin. It needs no quorum.
func (s *Service) NodeLog(ctx context.Context, who iam.Principal, name string, count int) (lines []string, err error) {
	node, err := s.findNode(ctx, who, "cluster:ReadLog", name)
	if err != nil {
		return nil, err
	} else if node.ID == s.node.ID() {
		return s.opts.LogTail.Last(count), nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/node/log?lines=%d", node.ID, count), nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.node.Client().Do(req)
	if err != nil {
		return nil, errorf(ErrUnreachable, "node %s does not answer, so its log is only on its own machine: %v", node.Name, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&lines)
	return lines, err
}

func (s *Service) serveNodeLog(w http.ResponseWriter, r *http.Request) {
	count, _ := strconv.Atoi(r.FormValue("lines"))
	_ = json.NewEncoder(w).Encode(s.opts.LogTail.Last(count))
}
