package conformance

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/sdk"
)

// A sourceCheckpoint is a cut: the source's state, and the rows that a target has with it.
type sourceCheckpoint struct {
	decided     bool
	splits      []sourceSplit
	state       map[string][]byte
	reloadTaken uint64
	rows        []sourceRow
}

type sourceSplit struct {
	sdk.Split
	finished bool
}

type sourceRow struct {
	id       int
	snapshot bool
}

// clone shares the rows, which are only ever appended to.
func (c sourceCheckpoint) clone() sourceCheckpoint {
	c.splits, c.state, c.rows = slices.Clone(c.splits), maps.Clone(c.state), slices.Clip(c.rows)
	return c
}

func (c sourceCheckpoint) index(id string) int {
	return slices.IndexFunc(c.splits, func(s sourceSplit) bool { return s.ID == id })
}

func (c sourceCheckpoint) list(finished bool) (splits []sdk.Split) {
	for _, s := range c.splits {
		if s.finished == finished {
			splits = append(splits, s.Split)
		}
	}
	return splits
}

func (c sourceCheckpoint) all() (splits []sdk.Split) {
	for _, s := range c.splits {
		splits = append(splits, s.Split)
	}
	return splits
}

func (c sourceCheckpoint) describe() string {
	places := make([]string, len(c.splits))
	for i, s := range c.splits {
		places[i] = fmt.Sprintf("%s=%q", s.ID, s.Position)
	}
	return fmt.Sprintf("[%.300s]", strings.Join(places, " "))
}

// waits reports whether a split has a predecessor that is not finished.
func (c sourceCheckpoint) waits(s sdk.Split) bool {
	return slices.ContainsFunc(s.After, func(id string) bool {
		at := c.index(id)
		return at >= 0 && !c.splits[at].finished
	})
}

// enumerated applies an enumerator's answer under the hub's rules.
func (c *sourceCheckpoint) enumerated(req sdk.SplitsRequest, result sdk.SplitsResult) error {
	if len(result.Remove) > 0 && req.Restored == nil {
		return fmt.Errorf("it removed split %q, which a task may be reading", result.Remove[0])
	}
	c.splits = slices.DeleteFunc(c.splits, func(s sourceSplit) bool {
		return slices.Contains(result.Remove, s.ID) || slices.ContainsFunc(req.Finished, func(told sdk.Split) bool { return told.ID == s.ID })
	})
	for _, split := range result.Add {
		if c.index(split.ID) >= 0 {
			return fmt.Errorf("it added split %q, which exists already", split.ID)
		}
		c.splits = append(c.splits, sourceSplit{Split: split})
	}
	if c.state == nil {
		c.state = map[string][]byte{}
	}
	for _, key := range result.DeleteState {
		delete(c.state, key)
	}
	maps.Copy(c.state, result.SetState)
	return nil
}

// advance applies a position, and reports whether it moved.
func (c *sourceCheckpoint) advance(p sdk.Position, assigned bool) (bool, error) {
	at := c.index(p.Split)
	if at < 0 || !assigned || c.splits[at].finished {
		return false, fmt.Errorf("it gave a position for split %q, which it is not reading", p.Split)
	}
	s := &c.splits[at]
	moved := p.Finished || !bytes.Equal(s.Position, p.Value)
	s.Position, s.finished = p.Value, p.Finished
	return moved, nil
}
