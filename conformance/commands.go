package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"time"
)

// Commands is a [Source] and a [Sink] as shell commands. Each has a dataset's NAME, DIR
// and SCHEMA (a JSON list of its columns' names and Arrow types) in its environment.
type Commands struct {
	Source *struct {
		RoleCommands `json:",inline"`
		// Seed gets the records on its standard input, one a line.
		Seed    string `json:"seed"`
		Discard string `json:"discard"`
	} `json:"source"`
	Sink *struct {
		RoleCommands `json:",inline"`
		// Read prints the target's rows, one a line.
		Read    string `json:"read"`
		Ordered bool   `json:"ordered"`
	} `json:"sink"`
}

// RoleCommands makes a role's dataset.
type RoleCommands struct {
	// Settings may hold ${NAME}, ${DIR} and any variable of the environment.
	Settings Settings `json:"settings"`
	// Setup is optional. If it prints a JSON object, that is added to the settings.
	Setup string `json:"setup"`
}

// Fill gives a suite the hooks that run these commands in a folder.
func (c Commands) Fill(s *Suite, dir string) error {
	text, _ := json.Marshal(c)
	var settings struct {
		Source, Sink struct{ Settings json.RawMessage }
	}
	_ = json.Unmarshal(text, &settings)
	for _, match := range variable.FindAllSubmatch(slices.Concat(settings.Source.Settings, settings.Sink.Settings), -1) {
		name := string(match[1])
		if _, set := os.LookupEnv(name); !set && name != "NAME" && name != "DIR" {
			return fmt.Errorf("the settings name the variable %s, which is not set: export it", name)
		}
	}
	if source := c.Source; source != nil {
		if source.Seed == "" {
			return errors.New("source.seed is missing: give the command that adds the records on its standard input")
		}
		s.Source = &Source{Setup: source.setUp(dir), Seed: func(ctx context.Context, d Dataset, records []json.RawMessage) error {
			var lines []byte
			for _, record := range records {
				lines = append(append(lines, record...), '\n')
			}
			_, err := shell(ctx, dir, d, source.Seed, lines)
			return err
		}}
		if source.Discard != "" {
			s.Source.Discard = func(ctx context.Context, d Dataset) error {
				_, err := shell(ctx, dir, d, source.Discard, nil)
				return err
			}
		}
	}
	if sink := c.Sink; sink != nil {
		if s.Sink = (&Sink{Setup: sink.setUp(dir), Ordered: sink.Ordered}); sink.Read == "" {
			return nil
		}
		s.Sink.Read = func(ctx context.Context, d Dataset) (rows []json.RawMessage, err error) {
			out, err := shell(ctx, dir, d, sink.Read, nil)
			for line := range bytes.Lines(out) {
				if line = bytes.TrimSpace(line); len(line) > 0 {
					rows = append(rows, line)
				}
			}
			return rows, err
		}
	}
	return nil
}

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

func (c RoleCommands) setUp(dir string) func(context.Context, Dataset) (Settings, error) {
	return func(ctx context.Context, d Dataset) (Settings, error) {
		text, err := json.Marshal(c.Settings)
		text = variable.ReplaceAllFunc(text, func(match []byte) []byte {
			name := string(match[2 : len(match)-1])
			value, set := map[string]string{"NAME": d.Name, "DIR": d.Dir}[name]
			if !set {
				value = os.Getenv(name)
			}
			quoted, _ := json.Marshal(value)
			return quoted[1 : len(quoted)-1]
		})
		if err != nil {
			return nil, err
		}
		printed, err := shell(ctx, dir, d, c.Setup, nil)
		settings := objectIn(text)
		maps.Copy(settings, objectIn(printed))
		return settings, err
	}
}

// objectIn is empty unless text is a JSON object.
func objectIn(text []byte) Settings {
	var object Settings
	in := json.NewDecoder(bytes.NewReader(text))
	if in.UseNumber(); in.Decode(&object) != nil || object == nil {
		return Settings{}
	}
	return object
}

func shell(ctx context.Context, dir string, d Dataset, command string, input []byte) ([]byte, error) {
	var columns []map[string]string
	for _, f := range d.Schema.Fields() {
		columns = append(columns, map[string]string{"name": f.Name, "type": f.Type.String()})
	}
	schema, _ := json.Marshal(columns)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = dir, bytes.NewReader(input), &stderr, time.Second
	cmd.Env = append(os.Environ(), "NAME="+d.Name, "DIR="+d.Dir, "SCHEMA="+string(schema))
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("the test's command failed: %w: %.500s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
