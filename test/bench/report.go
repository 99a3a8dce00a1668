package main

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

const (
	minFileRatio    = 1.25 // of the peer's rate
	minKafkaRatio   = 0.6  // of our file rate
	maxMemoryMB     = 600
	maxMemoryGrowth = 0.20 // for ten times the data
)

// series holds one figure from each round.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

func (s series) String() string {
	return fmt.Sprintf("%.2f (%.2f to %.2f)", s.median(), slices.Min(s), slices.Max(s))
}

// over divides round by round, since runs that are close in time meet the same noise.
func (s series) over(other series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

func (c *contender) each(figure func(result) float64) series {
	s := make(series, len(c.runs))
	for i, r := range c.runs {
		s[i] = figure(r)
	}
	return s
}

func wall(r result) float64    { return r.wall }
func cpu(r result) float64     { return r.cpu }
func peakMB(r result) float64  { return float64(r.peakBytes) / 1e6 }
func tableMB(r result) float64 { return float64(r.tableBytes) / 1e6 }

// peerWork is the time that peer.py gives for its work after the imports.
func peerWork(r result) float64 {
	seconds, _ := strconv.ParseFloat(strings.TrimSpace(r.stdout), 64)
	return seconds
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func printSetting(e events) {
	load, _, _ := strings.Cut(readProc("loadavg"), " ")
	fmt.Printf("%s/%s, %d cores of %s, %s of memory, load %s, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(),
		procField("cpuinfo", "model name"), procField("meminfo", "MemTotal"), load, runtime.Version())
	fmt.Printf("%d events of %d bytes on average\n\n", e.Rows, e.Bytes/int64(e.Rows))
}

func printResults(field []*contender) {
	fmt.Println("\nMedians of whole commands, with the least and the most in brackets:")
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\tseconds\trows/s\ttable MB\tpeak MB\tCPU s\tCPU s by process")
	for _, c := range field {
		var parts []string
		for _, program := range slices.Sorted(maps.Keys(c.runs[0].cpuOf)) {
			seconds := c.each(func(r result) float64 { return r.cpuOf[program] }).median()
			parts = append(parts, fmt.Sprintf("%s %.2f", strings.TrimPrefix(program, "runnel-plugin-"), seconds))
		}
		fmt.Fprintf(w, "%s\t%v\t%.0f\t%.1f\t%.0f\t%.2f\t%s\n", c.name, c.each(wall), float64(c.events.Rows)/c.each(wall).median(),
			c.each(tableMB).median(), c.each(peakMB).median(), c.each(cpu).median(), strings.Join(parts, ", "))
	}
	w.Flush()
	fmt.Print("Peak MB is the sum of the peak resident sizes (VmHWM) of the command and its children.\n\n")
}

func printFileTarget(file, peer *contender) {
	ratio := peer.each(wall).over(file.each(wall))
	fmt.Printf("File: %v times as fast as the peer. Target %v: %s\n", ratio, minFileRatio, verdict(ratio.median() >= minFileRatio))
	fmt.Printf("  Without Python's start and imports the peer takes %v s, which makes it %v times.\n",
		peer.each(peerWork), peer.each(peerWork).over(file.each(wall)))
}

func printKafkaTarget(file, kafka *contender) {
	ratio := file.each(wall).over(kafka.each(wall))
	fmt.Printf("Kafka: %v of our file rate. Target %v: %s\n", ratio, minKafkaRatio, verdict(ratio.median() >= minKafkaRatio))
	fmt.Printf("  The broker is kfake, with %d uncompressed partitions. It took %v CPU s more, on the same cores.\n",
		partitions, kafka.each(func(r result) float64 { return r.brokerCPU }))
}

func printMemoryTargets(file, large *contender) {
	small, big := file.each(peakMB), large.each(peakMB).median()
	if big == 0 {
		fmt.Println("Memory: not measured, since that needs Linux's /proc")
		return
	}
	most, growth := slices.Max(small), big/small.median()-1
	fmt.Printf("Memory: at most %.0f MB for %d events. Target under %d: %s\n", most, file.events.Rows, maxMemoryMB, verdict(most < maxMemoryMB))
	fmt.Printf("Memory: %.0f MB for %d events, %+.0f%% on the median. Target under %+.0f%%: %s\n",
		big, large.events.Rows, 100*growth, 100*maxMemoryGrowth, verdict(growth < maxMemoryGrowth))
}
