package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/sdk"
)

// Command is one Raft entry: one change, with the name of its flow if it has one. The outcome of
// an entry can be unknown to its sender, so each is safe to send again.
type Command struct {
	Version int    `json:"version"`
	Flow    string `json:"flow"`

	PutResource  *Resource `json:"putResource,omitempty"`
	DropResource string    `json:"dropResource,omitempty"`

	Save        *Save        `json:"save,omitempty"`
	StartRun    *StartRun    `json:"startRun,omitempty"`
	EndRun      *Run         `json:"endRun,omitempty"`
	Begin       *Begin       `json:"begin,omitempty"`
	Decide      *Decide      `json:"decide,omitempty"`
	Refused     *Refused     `json:"refused,omitempty"`
	Committed   *Committed   `json:"committed,omitempty"`
	DropRejects *DropRejects `json:"dropRejects,omitempty"`
	Reload      *Reload      `json:"reload,omitempty"`
	Delete      *Delete      `json:"delete,omitempty"`

	IAM     *IAMCommand  `json:"iam,omitempty"`
	Keys    *KeysCommand `json:"keys,omitempty"`
	Lineage []Edge       `json:"lineage,omitempty"`
}

// Reload asks a pipeline's source to reload datasets, unless the request's id has been used.
type Reload struct {
	Sink    string            `json:"sink"`
	Request sdk.ReloadRequest `json:"request"`
}

// Begin starts an attempt: it raises a pipeline's epoch, and so deposes the attempt before.
type Begin struct {
	Sink  string `json:"sink"`
	Shape Shape  `json:"shape"`
	// Incarnation is used if the pipeline is new, or if Fresh.
	Incarnation string `json:"incarnation"`
	// Fresh starts over, unless the pipeline has this incarnation already.
	Fresh bool `json:"fresh,omitempty"`
}

// Attempt names the sender of a command.
type Attempt struct {
	Sink        string `json:"sink"`
	Incarnation string `json:"incarnation"`
	Epoch       uint64 `json:"epoch"`
}

// Decide is a checkpoint's moment of truth.
type Decide struct {
	Attempt
	Checkpoint checkpoint.Checkpoint `json:"checkpoint"`
	// JobID, if set, is the run that the checkpoint's counts are added to.
	JobID string `json:"jobId,omitempty"`
}

// Refused replaces what an earlier transaction for checkpoint N refused. The rows join
// the log of rejects once N is committed.
type Refused struct {
	Attempt
	N uint64 `json:"n"`
	Refusals
}

// Committed records that the target holds checkpoint N.
type Committed struct {
	Attempt
	N uint64 `json:"n"`
}

// DropRejects forgets the segments of the reject log up to and including Through.
type DropRejects struct {
	Through uint64 `json:"through"`
}

// Refusal marks the error of a command that was logged and not carried out.
type Refusal struct{ Cause error }

func (r *Refusal) Error() string { return r.Cause.Error() }

func (r *Refusal) Unwrap() error { return r.Cause }

// ErrDeposed refuses a command from an attempt that a later one has replaced.
var ErrDeposed = errors.New("a later attempt has taken over the flow")

// Encode writes a command for the Raft log.
func (c Command) Encode() ([]byte, error) {
	c.Version = Version
	return json.Marshal(c)
}

// DecodeCommand reads a Raft entry.
func DecodeCommand(data []byte) (Command, error) {
	var c Command
	return c, decode(data, &c)
}

// Apply carries out a command, or refuses it and changes nothing.
func (s *State) Apply(c Command) error {
	if c.Keys != nil {
		return s.applyKeys(c.Keys)
	} else if c.IAM != nil {
		return s.applyIAM(c.IAM)
	}
	f := s.Flows[c.Flow]
	switch {
	case len(c.Lineage) > 0:
		return s.applyLineage(c.Lineage)
	case c.PutResource != nil:
		return s.putResource(*c.PutResource)
	case c.DropResource != "":
		return s.dropResource(c.DropResource)
	case c.Save != nil:
		return s.save(c.Flow, c.Save)
	case c.Delete != nil:
		return s.delete(c.Flow, c.Delete)
	case f == nil:
		return fmt.Errorf("no flow %q", c.Flow)
	case c.StartRun != nil:
		return s.startRun(f, c.StartRun)
	case c.EndRun != nil:
		s.endRun(f, *c.EndRun)
		return nil
	case c.Begin != nil:
		return f.begin(c.Begin)
	case c.Decide != nil:
		return f.decide(c.Decide, s.Generation)
	case c.Refused != nil:
		return f.refused(c.Refused)
	case c.Committed != nil:
		return f.committed(c.Committed)
	case c.Reload != nil:
		return f.reload(c.Reload)
	case c.DropRejects != nil:
		f.Rejects = slices.DeleteFunc(f.Rejects, func(s checkpoint.Segment) bool { return s.Seq <= c.DropRejects.Through })
		return nil
	}
	return errors.New("an empty command")
}

func (f *Flow) reload(c *Reload) error {
	p := f.Pipelines[c.Sink]
	if p == nil || !p.Shape.Source.Reloads {
		return errors.New("the flow's source cannot reload single datasets; to start over, run it with --fresh")
	}
	request := c.Request
	// A replay may have taken the id meanwhile.
	if i := slices.IndexFunc(p.Reloads, func(r sdk.ReloadRequest) bool { return r.ID == request.ID }); i >= 0 &&
		!slices.ContainsFunc(p.Reloads[i:], func(r sdk.ReloadRequest) bool { return slices.Equal(r.Datasets, request.Datasets) }) {
		request.ID = f.LastReload + 1
	}
	if request.ID > f.LastReload {
		f.LastReload, p.Reloads = request.ID, append(p.Reloads, request)
	}
	return nil
}

func (f *Flow) begin(c *Begin) error {
	p := f.Pipelines[c.Sink]
	if p == nil || c.Fresh && p.Incarnation != c.Incarnation {
		next := &Pipeline{Incarnation: c.Incarnation, Fresh: c.Fresh}
		if p != nil {
			next.Epoch, next.Seq, next.StartSeq = p.Epoch, p.Seq, p.Seq
		}
		p, f.Discard = next, f.Discard && !c.Fresh
	} else if err := p.canResume(c.Shape); err != nil {
		return err
	}
	f.Pipelines[c.Sink] = p
	p.Epoch++
	p.Shape = c.Shape
	return nil
}

// canResume refuses plugins that could not read what the pipeline has saved.
func (p *Pipeline) canResume(next Shape) error {
	check := func(saved string, old, now Connector) error {
		if old.Plugin != now.Plugin {
			return fmt.Errorf("the flow has %s of the plugin %s, which %s cannot use. "+
				"Change it back, give this flow another name, or start over with --fresh", saved, old.Plugin, now.Plugin)
		}
		if old.StateVersion > now.StateVersion {
			return fmt.Errorf("the flow has %s in version %d, and this build of the plugin %s reads up to %d. "+
				"Upgrade the plugin, or start over with --fresh", saved, old.StateVersion, now.Plugin, now.StateVersion)
		}
		return nil
	}
	if p.Decided > 0 {
		if err := check("saved positions", p.Shape.Source, next.Source); err != nil {
			return err
		}
	}
	if len(p.Uncommitted) > 0 && p.Shape.Sink.Plugin == next.Sink.Plugin && p.Shape.Sink.Spooled != next.Sink.Spooled {
		return errors.New("the flow has uncommitted rows, and its sink now commits in another way. Run it once with the sink as it was")
	}
	if len(p.Uncommitted) > 0 {
		return check("uncommitted rows", p.Shape.Sink, next.Sink)
	}
	return nil
}

func (f *Flow) pipelineOf(a Attempt) (*Pipeline, error) {
	p := f.Pipelines[a.Sink]
	if p == nil || p.Incarnation != a.Incarnation || p.Epoch != a.Epoch {
		return nil, ErrDeposed
	}
	return p, nil
}

func (f *Flow) decide(d *Decide, generation uint64) error {
	p, err := f.pipelineOf(d.Attempt)
	if err != nil {
		return err
	}
	c := d.Checkpoint
	switch {
	case c.N+1 == p.Decided:
		return nil // sent again
	case c.N != p.Decided:
		return fmt.Errorf("checkpoint %d is out of turn: the next is %d", c.N, p.Decided)
	case len(p.Uncommitted) > 0:
		return fmt.Errorf("checkpoint %d comes before checkpoint %d is committed", c.N, p.Staged.N)
	}
	p.Decided++
	p.Source.Apply(c.Source)
	p.Datasets, p.Seq = p.Datasets.With(c.Datasets...), max(p.Seq, c.Seq)
	p.Reloads = slices.DeleteFunc(p.Reloads, func(r sdk.ReloadRequest) bool { return r.ID <= c.ReloadTaken })
	if c.Trail != nil {
		p.Trail = *c.Trail
	}
	if c.Replay != nil {
		f.replayed(p, c.N, *c.Replay)
	}
	if p.Schemas == nil {
		p.Schemas = map[string][]byte{}
	}
	maps.Copy(p.Schemas, c.Schemas)
	if len(c.Tokens) > 0 {
		p.Staged, p.Uncommitted = sdk.Checkpoint{Generation: generation, Epoch: d.Epoch, N: c.N}, c.Tokens
		p.StagedBy = d.JobID
	}
	f.account(p, c.N, d.JobID, c.Counts, c.Rejects)
	return nil
}

func (f *Flow) refused(c *Refused) error {
	p, err := f.pipelineOf(c.Attempt)
	if err == nil && p.Staged.N == c.N && len(p.Uncommitted) > 0 {
		p.Refused = &c.Refusals
	}
	return err
}

func (f *Flow) committed(c *Committed) error {
	p, err := f.pipelineOf(c.Attempt)
	if err != nil || p.Staged.N != c.N {
		return err
	}
	if r := p.Refused; r != nil {
		f.account(p, c.N, p.StagedBy, r.Counts, r.Rejects)
		p.Datasets = p.Datasets.WithRejected(r.Datasets)
	}
	p.Uncommitted, p.Refused = nil, nil
	return nil
}
