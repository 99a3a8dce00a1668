package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const minTwoWorkersRatio = 0.8 // of one worker's rate

// twoWorkers lands a topic with one task and with two, appended and by key.
func (b *bench) twoWorkers(s *servers) error {
	// Twice the rows, since a run in a cluster takes longer to start.
	e, err := loadEvents(b.dir, 2*b.rows, b.seed, true)
	s.must(err)
	broker, err := fillBroker(s.ctx, e)
	s.must(err)
	defer broker.Close()
	c, flows := b.startTrio(s), 0
	contend := func(name string, workers int, keyed bool, want contents) *contender {
		return &contender{name: name, rows: e.Rows, run: func(ctx context.Context) (r result, err error) {
			flows++
			flow := fmt.Sprint("run", flows)
			c.create(flow, broker.Addr, topic, 0, workers, keyed)
			r.usage = c.timeRun(flow, workers, e.Rows)
			r.tableBytes, err = b.check(ctx, want, c.catalog, tableOf(flow))
			return r, err
		}}
	}
	field := []*contender{
		contend("append, one worker", 1, false, e.contents), contend("append, two workers", 2, false, e.contents),
		contend("upsert, one worker", 1, true, e.Latest), contend("upsert, two workers", 2, true, e.Latest),
	}
	s.must(takeTurns(s.ctx, b.rounds, field...))
	c.close()
	fmt.Printf("\n%d events, from the start request to the last commit; load %s\n", e.Rows, loadAverage())
	for _, one := range field {
		cpuOf := func(who string) float64 { return one.each(func(r result) float64 { return r.cpuOf[who] }).median() }
		fmt.Printf("%s: %v s, %.0f rows/s; CPU s: servers %.2f, plugins %.2f\n",
			one.name, one.each(wall), float64(e.Rows)/one.each(wall).median(), cpuOf("servers"), cpuOf("plugins"))
	}
	printRatio("Two workers, append", field[1], field[0], minTwoWorkersRatio)
	printRatio("Two workers, upsert", field[3], field[2], minTwoWorkersRatio)
	return nil
}

// timeRun measures a flow from its start to the commit of so many rows.
func (c *trio) timeRun(name string, tasks, rows int) usage {
	servers, plugins := c.cpu()
	began := time.Now()
	f := c.drain(c.start(name, tasks), name, rows)
	u := usage{wall: time.Since(began).Seconds()}
	if f.RetryCount > 0 || len(f.Workers) != tasks {
		c.s.Fatalf("flow %s ended on the workers %v, after %d retries", name, f.Workers, f.RetryCount)
	}
	c.poll("the plugins' end", func() bool {
		for _, n := range c.Nodes {
			if len(family(strconv.Itoa(n.Process.Cmd.Process.Pid))) > 1 {
				return false
			}
		}
		return true
	})
	serversNow, pluginsNow := c.cpu()
	u.cpuOf = map[string]float64{"servers": serversNow - servers, "plugins": pluginsNow - plugins}
	return u
}

// cpu returns the seconds that the servers have used, and those of their plugins that have ended.
func (c *trio) cpu() (servers, plugins float64) {
	for _, n := range c.Nodes {
		stat := readProc(fmt.Sprint(n.Process.Cmd.Process.Pid, "/stat"))
		var ticks [4]float64 // utime, stime, cutime and cstime
		if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > 14 {
			for i := range ticks {
				ticks[i], _ = strconv.ParseFloat(fields[11+i], 64)
			}
		}
		servers, plugins = servers+(ticks[0]+ticks[1])/ticksPerSecond, plugins+(ticks[2]+ticks[3])/ticksPerSecond
	}
	return servers, plugins
}
