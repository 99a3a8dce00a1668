package service

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/runnelhq/runnel/core/cluster"
)

func (m meter) cluster(s cluster.Stats) {
	m.flag("cluster_leader", "1 on the node that leads.", s.Leads)
	m.flag("cluster_has_leader", "1 while this node hears from a leader.", s.HasLeader)
	m.flag("cluster_quorum_at_risk", "1 if a cluster of several nodes has no quorum, or one more failure would lose it.", s.Warning != "")
	m.gauge("cluster_spare_masters", "How many more masters may fail; negative without a quorum.", float64(s.Spare))
	m.flag("cluster_disk_full", "1 while this node has no room for the Raft log.", s.DiskFull)
	m.labels = prometheus.Labels{}
	for _, role := range []string{"master", "worker"} {
		count := map[bool]float64{}
		for _, n := range s.Nodes {
			if role == "master" && n.Master || role == "worker" && n.Worker {
				count[n.Down]++
			}
		}
		for down, status := range map[bool]string{false: "up", true: "down"} {
			m.with("role", role).with("status", status).gauge("cluster_members", "Nodes, by role and by the leader's verdict.", count[down])
		}
	}
	m.gauge("raft_term", "The leader's term, which rises with each election.", float64(s.Term))
	m.counter("raft_applied_entries_total", "Commands that this node has applied.", s.Entries)
	m.counter("raft_applied_bytes_total", "The size of those commands.", s.Bytes)
}
