package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/runnelhq/runnel/core/state"
)

// patience is how often a flow, or the whole state, is looked at anew before a backup gives up.
const patience = 100

// File is a file that a flow's state names. It never changes, and its name is not used again.
type File struct {
	Folder      []string
	Name, Store string
}

// Key names the file in a backup.
func (f File) Key() string { return path.Join(path.Join(f.Folder...), f.Name) }

// Source is a hub that goes on working while it is backed up.
type Source struct {
	View func(func(*state.State))
	// Files lists those of a flow, the short-lived last. Each is removed only once the state no longer names it.
	Files func(*state.Flow) []File
	// Common, if set, lists those that belong to no flow.
	Common func(*state.State) []File
	// Open gives [fs.ErrNotExist] only for a file that is gone for good.
	Open func(context.Context, File) (io.ReadCloser, error)
}

// errMoved says that the state has gone on in a way that takes a new snapshot.
var errMoved = errors.New("the flows keep changing")

type capture struct {
	Source
	out *Writer
	// done holds the keys of the files that are copied, and as false those that are lost.
	done map[string]bool
}

// Capture writes a state, and every file that it names. It holds up no flow: if a file
// goes before it is copied, that one flow is taken as it is by then, which leaves only its
// newer files to copy. No flow's checkpoints depend on another's.
//
// It returns the files that the state names though they are gone, as the hub has lost them.
func Capture(ctx context.Context, from Source, out *Writer) (lost []string, err error) {
	c := capture{from, out, map[string]bool{}}
	var s *state.State
	for range patience {
		if s, err = c.all(ctx); !errors.Is(err, errMoved) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	for _, f := range s.Flows {
		for _, file := range c.Files(f) {
			if !c.done[file.Key()] {
				lost = append(lost, file.Key())
			}
		}
	}
	if from.Common != nil {
		gone, err := c.common(ctx, from.Common(s))
		if lost = append(lost, gone...); err != nil {
			return nil, err
		}
	}
	slices.Sort(lost)
	// No restore takes these.
	s.Cluster, s.Backup = state.New().Cluster, state.Backup{BackupSettings: s.Backup.BackupSettings}
	s.IAM.Sessions = nil
	return lost, out.Finish(s)
}

func (c capture) common(ctx context.Context, files []File) (lost []string, err error) {
	for _, file := range files {
		if _, done := c.done[file.Key()]; done {
			continue
		}
		unread, err := c.copy(ctx, file)
		if c.done[file.Key()] = unread == nil; errors.Is(unread, fs.ErrNotExist) {
			lost = append(lost, file.Key())
		} else if err = cmp.Or(err, unread); err != nil {
			return nil, fmt.Errorf("read %s: %w", file.Key(), err)
		}
	}
	return lost, nil
}

func (c capture) all(ctx context.Context) (*state.State, error) {
	s, err := c.copyOf(func(all *state.State) *state.State { return all })
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.Flows)) {
		if s.Flows[name], err = c.flow(ctx, name, s.Flows[name]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (c capture) copyOf(part func(*state.State) *state.State) (*state.State, error) {
	var snapshot []byte
	var err error
	c.View(func(all *state.State) { snapshot, err = part(all).Snapshot() })
	if err != nil {
		return nil, err
	}
	return state.Restore(snapshot)
}

// flow returns f, or a later stage of the same run, with all its files copied.
func (c capture) flow(ctx context.Context, name string, f *state.Flow) (*state.Flow, error) {
	for range patience {
		failed, err := c.files(ctx, f)
		if err != nil || len(failed) == 0 {
			return f, err
		}
		now, err := c.later(name, f)
		if err != nil {
			return nil, err
		}
		for _, file := range c.Files(now) {
			if err := failed[file.Key()]; errors.Is(err, fs.ErrNotExist) {
				c.done[file.Key()] = false
			} else if err != nil {
				return nil, fmt.Errorf("read a file of flow %s: %w", name, err)
			}
		}
		f = now
	}
	return nil, fmt.Errorf("flow %s replaces its files faster than they can be copied", name)
}

// later returns a flow as it is now, if that fits into the snapshot that f is from.
func (c capture) later(name string, f *state.Flow) (*state.Flow, error) {
	s, err := c.copyOf(func(all *state.State) *state.State {
		return &state.State{Version: all.Version, Flows: map[string]*state.Flow{name: all.Flows[name]}}
	})
	if err != nil {
		return nil, err
	}
	now := s.Flows[name]
	if now == nil || now.ID != f.ID || now.Revision != f.Revision || now.LastRun.JobID != f.LastRun.JobID || now.LastRun.Status != f.LastRun.Status {
		return nil, errMoved
	}
	now.Spec = f.Spec // the snapshot may lack the key that seals it by now
	return now, nil
}

// files copies what is new of a flow's files, and says why it could not read some. The
// short-lived come first.
func (c capture) files(ctx context.Context, f *state.Flow) (failed map[string]error, err error) {
	failed = map[string]error{}
	for _, file := range slices.Backward(c.Files(f)) {
		if _, done := c.done[file.Key()]; done {
			continue
		}
		unread, err := c.copy(ctx, file)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		} else if unread == nil {
			c.done[file.Key()] = true
		} else if failed[file.Key()] = unread; !errors.Is(unread, fs.ErrNotExist) {
			break // the others may each take as long to fail
		}
	}
	return failed, nil
}

// copy leaves a stump in the backup if a file ends in an error. The backup then fails, unless its state does not name that.
func (c capture) copy(ctx context.Context, file File) (unread, err error) {
	in, unread := c.Open(ctx, file)
	if unread != nil {
		return unread, nil
	}
	defer in.Close()
	out, err := c.out.File(file.Key())
	if err != nil {
		return nil, err
	}
	source := &watched{Reader: in}
	if _, err := io.Copy(out, source); source.failure() == nil {
		return nil, err
	}
	return errors.New(source.err.Error()), nil // a stump must not pass for a lost file
}
