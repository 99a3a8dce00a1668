// Bench measures JSON events landing in Iceberg: Runnel from a file and from
// Kafka, against pyarrow.json with a PyIceberg append. It reads every table
// back before it believes a time. A missed target is reported; only a failed
// run or a wrong table makes it exit 1.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"

	"github.com/runnelhq/runnel/test/testbed"
)

type options struct {
	part, bin, dir string
	rows, rounds   int
	seed           uint64
}

func (o options) wants(part string) bool { return o.part == "all" || o.part == part }

func main() {
	var o options
	flag.StringVar(&o.part, "part", "all", "what to measure: file, kafka, memory or all")
	flag.IntVar(&o.rows, "rows", 2_000_000, "events in a run; the memory part also runs ten times as many")
	flag.IntVar(&o.rounds, "rounds", 5, "runs of each contender")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the events")
	flag.StringVar(&o.bin, "bin", "bin", "folder of runnel and its plugins")
	flag.StringVar(&o.dir, "dir", filepath.Join(testbed.Home(), "bench"), "folder for cached events and for tables")
	flag.Parse()
	if !slices.Contains([]string{"all", "file", "kafka", "memory"}, o.part) || o.rows < 1 || o.rounds < 1 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	b, err := newBench(o)
	if err != nil {
		return err
	}
	events, err := loadEvents(b.dir, o.rows, o.seed)
	if err != nil {
		return err
	}
	printSetting(events)

	file, peer, kafka := b.fromFile(events), b.peer(events), &contender{}
	field := []*contender{file}
	if o.wants("file") {
		field = append(field, peer)
	}
	if o.wants("kafka") {
		broker, err := fillBroker(ctx, events)
		if err != nil {
			return err
		}
		defer broker.Close()
		kafka = b.fromKafka(events, broker.Addr)
		field = append(field, kafka)
	}
	for round := range o.rounds {
		// Each contender takes its turn at going first.
		for i := range field {
			if err := b.race(ctx, field[(round+i)%len(field)]); err != nil {
				return err
			}
		}
	}

	var large *contender
	if o.wants("memory") {
		more, err := loadEvents(b.dir, 10*o.rows, o.seed)
		if err != nil {
			return err
		}
		large = b.fromFile(more)
		large.name += ", 10x"
		if err := b.race(ctx, large); err != nil {
			return err
		}
		field = append(field, large)
	}

	printResults(field)
	if o.wants("file") {
		printFileTarget(file, peer)
	}
	if o.wants("kafka") {
		printKafkaTarget(file, kafka)
	}
	if o.wants("memory") {
		printMemoryTargets(file, large)
	}
	return nil
}

func newBench(o options) (*bench, error) {
	python, err := testbed.FindPython()
	if err != nil {
		return nil, fmt.Errorf("%w; run test/testbed/install.sh", err)
	}
	runnel, runnelErr := filepath.Abs(filepath.Join(o.bin, "runnel"))
	dir, dirErr := filepath.Abs(o.dir)
	if err := errors.Join(runnelErr, dirErr, os.MkdirAll(o.dir, 0o755)); err != nil {
		return nil, err
	}
	return &bench{runnel: runnel, python: python, dir: dir}, nil
}
