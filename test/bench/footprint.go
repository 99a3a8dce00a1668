package main

import (
	"strconv"
	"strings"
)

// A footprint is what some live processes have used: CPU seconds so far, and MB now.
type footprint struct {
	processes int
	cpu       float64
	// rss counts a shared page in every process, and pss divides it among them.
	rss, pss float64
}

func (f footprint) plus(g footprint) footprint {
	return footprint{f.processes + g.processes, f.cpu + g.cpu, f.rss + g.rss, f.pss + g.pss}
}

type byProgram map[string]footprint

// footprints measures a process and its descendants.
func footprints(pid string) byProgram {
	all := byProgram{}
	for _, pid := range family(pid) {
		if s, ok := takeSample(pid); ok {
			all[s.program] = all[s.program].plus(footprint{1, s.cpu, mappedMB(pid, "Rss"), mappedMB(pid, "Pss")})
		}
	}
	return all
}

func (p byProgram) sum() (all footprint) {
	for _, f := range p {
		all = all.plus(f)
	}
	return all
}

func mappedMB(pid, key string) float64 {
	kB, _ := strconv.ParseFloat(strings.TrimSuffix(procField(pid+"/smaps_rollup", key), " kB"), 64)
	return kB * 1024 / 1e6
}
