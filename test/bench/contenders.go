package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/test/testbed"
)

var (
	//go:embed peer.py
	peerScript string
	//go:embed check.py
	checkScript string
)

type bench struct {
	runnel, python, dir string
}

// A contender is one way to land events in the table ice.bench.events.
type contender struct {
	name   string
	events events
	// command returns the command that writes the catalog and the table in an empty folder.
	command func(ctx context.Context, dir string) (*exec.Cmd, error)
	runs    []result
}

type result struct {
	usage
	tableBytes int64
}

func (b *bench) fromFile(e events) *contender {
	return b.flow("runnel, file", e, func(string) map[string]any {
		return map[string]any{"type": "file", "path": e.Path}
	})
}

func (b *bench) fromKafka(e events, addr string) *contender {
	return b.flow("runnel, kafka", e, func(dir string) map[string]any {
		// A group of its own keeps a run from resuming where the last one ended.
		return map[string]any{
			"type": "kafka", "bootstrapServers": addr, "topic": topic, "format": "json",
			"groupId": filepath.Base(dir), "autoOffsetReset": "earliest",
		}
	})
}

func (b *bench) flow(name string, e events, source func(dir string) map[string]any) *contender {
	return &contender{name: name, events: e, command: func(ctx context.Context, dir string) (*exec.Cmd, error) {
		spec, err := json.Marshal(map[string]any{
			"source": source(dir),
			"sink":   map[string]any{"type": "table", "table": "ice.bench.events"},
		})
		if err != nil {
			return nil, err
		}
		file := filepath.Join(dir, "bench.json")
		return command(ctx, b.runnel, "run", file, "--data-dir", dir, "--until-idle"), os.WriteFile(file, spec, 0o644)
	}}
}

func (b *bench) peer(e events) *contender {
	return &contender{name: "pyarrow + PyIceberg", events: e, command: func(ctx context.Context, dir string) (*exec.Cmd, error) {
		return command(ctx, b.python, "-c", peerScript, e.Path, dir), nil
	}}
}

func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	// Some machines pin OpenBLAS to an old kernel, which would slow only the peer.
	cmd.Env = slices.DeleteFunc(testbed.Env(), func(v string) bool { return strings.HasPrefix(v, "OPENBLAS_") })
	return cmd
}

// race runs a contender once, and keeps the result if its table is right.
func (b *bench) race(ctx context.Context, c *contender) error {
	dir, err := os.MkdirTemp(b.dir, "run-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cmd, err := c.command(ctx, dir)
	if err != nil {
		return err
	}
	used, err := measure(cmd)
	if err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	tableBytes, err := b.check(ctx, dir, c.events.contents)
	if err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	c.runs = append(c.runs, result{used, tableBytes})
	fmt.Printf("%-20s %6.2f s, %d rows checked\n", c.name, used.wall, c.events.Rows)
	return nil
}

// check reads the table in dir with PyIceberg, and returns its data files' size.
func (b *bench) check(ctx context.Context, dir string, want contents) (int64, error) {
	cmd := command(ctx, b.python, "-c", checkScript, dir)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("read the table: %w", err)
	}
	var got struct {
		contents
		Bytes  int64
		Codecs []string
	}
	if err := json.Unmarshal(out, &got); err != nil {
		return 0, fmt.Errorf("read the table: %w", err)
	}
	if got.contents != want {
		return 0, fmt.Errorf("the table holds %+v, want %+v", got.contents, want)
	}
	if !slices.Equal(got.Codecs, []string{"ZSTD"}) {
		return 0, fmt.Errorf("the table is compressed with %v, want ZSTD", got.Codecs)
	}
	return got.Bytes, nil
}
