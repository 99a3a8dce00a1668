package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/runnelhq/runnel/core/cluster"
)

// clusterFlags make a server a member of a cluster.
type clusterFlags struct {
	cluster.Config
	roles []string
}

func (f *clusterFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.Listen, "cluster-listen", "", "the `address` for other nodes; needs RUNNEL_JOIN_TOKEN. Without it the server is a lone node")
	flags.StringVar(&f.Advertise, "advertise", "", "the `address` at which other nodes reach --cluster-listen, if that is another")
	flags.StringVar(&f.Name, "node-id", "", "this node's `name`, under which it replaces a dead node; the default is its first address")
	flags.StringSliceVar(&f.Join, "join", nil, "other nodes' cluster `addresses`; may include this node's")
	flags.IntVar(&f.Expect, "bootstrap-expect", 0, "found a cluster once this `number` of fresh masters have met, and none knows of a cluster")
	flags.StringSliceVar(&f.roles, "roles", nil, "master (votes), worker (runs flows), or both, which is the default")
	flags.DurationVar(&f.Health.Interval, "health-interval", cluster.DefaultHealth.Interval, "how often the leader checks each node")
	flags.DurationVar(&f.Health.Timeout, "health-timeout", cluster.DefaultHealth.Timeout, "how long a node may take to answer a check")
	flags.IntVar(&f.Health.Failures, "health-failures", cluster.DefaultHealth.Failures, "the `number` of failed checks in a row after which a node is down")
}

// config returns nil for a lone node.
func (f clusterFlags) config() (*cluster.Config, error) {
	if f.Listen == "" {
		for flag, given := range map[string]bool{
			"advertise": f.Advertise != "", "node-id": f.Name != "", "join": len(f.Join) > 0, "bootstrap-expect": f.Expect != 0, "roles": len(f.roles) > 0,
		} {
			if given {
				return nil, fmt.Errorf("--%s is for a member of a cluster: pass --cluster-listen too", flag)
			}
		}
		return nil, nil
	}
	f.Token, f.Master, f.Worker = os.Getenv("RUNNEL_JOIN_TOKEN"), len(f.roles) == 0, len(f.roles) == 0
	for _, role := range f.roles {
		switch role {
		case "master":
			f.Master = true
		case "worker":
			f.Worker = true
		default:
			return nil, fmt.Errorf("--roles takes master, worker or both, not %q", role)
		}
	}
	return &f.Config, f.Check()
}
