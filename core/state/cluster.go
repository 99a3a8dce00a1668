package state

import "errors"

// Level counts the releases that brought new kinds of command. Such a command carries
// its level, and is refused until every node has that.
const Level = 1

// Cluster is the nodes, and what holds for all of them.
type Cluster struct {
	// Nodes is keyed by id.
	Nodes map[string]*Node `json:"nodes"`
	// Maintenance refuses new jobs.
	Maintenance bool `json:"maintenance,omitempty"`
}

// Node is a member of the cluster.
type Node struct {
	// ID belongs to one data directory. Name is what people call the node.
	ID      string `json:"id"`
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	Version string `json:"version,omitempty"`
	Level   int    `json:"level"`
	Master  bool   `json:"master,omitempty"`
	Worker  bool   `json:"worker,omitempty"`

	// Down is the leader's verdict.
	Down bool `json:"down,omitempty"`
	// Drained is an operator's wish, and outlasts a restart. Stopping is the node's own, and does not.
	Drained  bool `json:"drained,omitempty"`
	Stopping bool `json:"stopping,omitempty"`
}

// Usable reports whether a node may be given work.
func (c Cluster) Usable(id string) bool {
	n := c.Nodes[id]
	return n != nil && n.Worker && !n.Down && !n.Drained && !n.Stopping
}

// Lost reports whether a node cannot be expected to finish what it has begun.
func (c Cluster) Lost(id string) bool { return c.Nodes[id] == nil || c.Nodes[id].Down }

// Workers lists the usable nodes by id.
func (c Cluster) Workers() (ids []string) {
	for _, id := range sortedKeys(c.Nodes) {
		if c.Usable(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// NameOf returns a node's name, or its id once it has been removed.
func (c Cluster) NameOf(id string) string {
	if n := c.Nodes[id]; n != nil {
		return n.Name
	}
	return id
}

func (c Cluster) allKnow(level int) error {
	if level <= 1 {
		return nil
	}
	for _, id := range sortedKeys(c.Nodes) {
		if n := c.Nodes[id]; n.Level < level {
			return conflictf("node %s runs Runnel %s, which cannot do this; upgrade it first", n.Name, n.Version)
		}
	}
	return nil
}

// ClusterCommand is one change to the cluster.
type ClusterCommand struct {
	// Register comes from a node that has started.
	Register *Node `json:"register,omitempty"`
	// Stopping names a node that is shutting down.
	Stopping    string `json:"stopping,omitempty"`
	Maintenance *bool  `json:"maintenance,omitempty"`
}

func (s *State) applyCluster(c *ClusterCommand) error {
	nodes := s.Cluster.Nodes
	switch {
	case c.Register != nil:
		n := *c.Register
		n.Drained = nodes[n.ID] != nil && nodes[n.ID].Drained
		nodes[n.ID] = &n
		for _, f := range s.Flows {
			_ = f.claim(n.ID, false) // that cannot fail
		}
	case c.Stopping != "":
		if n := nodes[c.Stopping]; n != nil {
			n.Stopping = true
		}
	case c.Maintenance != nil:
		s.Cluster.Maintenance = *c.Maintenance
	default:
		return errors.New("an empty command")
	}
	return nil
}
