package main

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// series holds one figure from each round, request or row.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// percentile returns the least figure that p percent of them do not exceed.
func (s series) percentile(p int) float64 {
	return slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1]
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

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func loadAverage() string {
	load, _, _ := strings.Cut(readProc("loadavg"), " ")
	return load
}

func printSetting() {
	fmt.Printf("%s/%s, %d cores of %s, %s of memory, load %s, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(),
		procField("cpuinfo", "model name"), procField("meminfo", "MemTotal"), loadAverage(), runtime.Version())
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
		fmt.Fprintf(w, "%s\t%v\t%.0f\t%.1f\t%.0f\t%.2f\t%s\n", c.name, c.each(wall), float64(c.rows)/c.each(wall).median(),
			c.each(tableMB).median(), c.each(peakMB).median(), c.each(cpu).median(), strings.Join(parts, ", "))
	}
	w.Flush()
	fmt.Print("Peak MB is the sum of the peak resident sizes (VmHWM) of the command and its children.\n\n")
}

// printRatio holds our rate over another's against a target.
func printRatio(what string, ours, other *contender, least float64) {
	ratio := other.each(wall).over(ours.each(wall))
	fmt.Printf("%s: %v times the rate of %s. Target %v: %s\n", what, ratio, other.name, least, verdict(ratio.median() >= least))
}

// printMemory holds the most that any of the runs took against a bound.
func printMemory(what string, boundMB float64, field ...*contender) {
	most := 0.0
	for _, c := range field {
		most = max(most, slices.Max(c.each(peakMB)))
	}
	if most == 0 {
		fmt.Println("Memory: not measured, since that needs Linux's /proc")
		return
	}
	fmt.Printf("Memory: at most %.0f MB for %s. Target under %.0f: %s\n", most, what, boundMB, verdict(most < boundMB))
}
