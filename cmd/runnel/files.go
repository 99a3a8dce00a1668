package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/sdk/client"
)

// readSmall reads a file, or just enough of a data file that was given by mistake to refuse it.
func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, usageError{err}
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, flow.MaxBytes+1))
	if err != nil {
		return nil, usageError{err}
	}
	return data, nil
}

// readDocument reads a file of JSON or YAML. Only here, never on a server, is ${VAR} expanded.
func readDocument(path string) (flow.Document, error) {
	data, err := readSmall(path)
	if err != nil {
		return flow.Document{}, err
	}
	return flow.ReadDocument(data, flow.Options{File: path, Env: os.LookupEnv})
}

// flowFile is a spec on its way to a hub.
type flowFile struct {
	flow.Document
	path, name string
}

func readFlowFile(path string) (flowFile, error) {
	doc, err := readDocument(path)
	if err != nil {
		return flowFile{}, err
	}
	return flowFile{doc, path, cmp.Or(doc.Text("name"), strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))}, nil
}

// defines reports whether the file has connections or catalogs.
func (f flowFile) defines() bool { return len(f.List("connections"))+len(f.List("catalogs")) > 0 }

// isFlow reports whether the file has more than connections and catalogs.
func (f flowFile) isFlow() bool {
	return !f.defines() || string(f.Without("connections", "catalogs").JSON()) != "{}"
}

// registeredIn returns the file without the connections and catalogs that a server has
// already, as it would be once applied.
func (f flowFile) registeredIn(ctx context.Context, c *client.Client) flow.Document {
	return f.Omit("connections", func(entry flow.Document) bool {
		_, err := c.Connections().Get(ctx, cmp.Or(entry.Text("connectionId"), entry.Text("id")))
		return err == nil
	}).Omit("catalogs", func(entry flow.Document) bool {
		found, err := c.Catalogs().Get(ctx, entry.Text("name"))
		return err == nil && !found.Embedded
	})
}

// readFlowFiles reads files, and those in folders that are not hidden. It reports the problems of all.
func readFlowFiles(args []string) (files []flowFile, err error) {
	var problems flow.Problems
	for _, arg := range args {
		paths, err := specsIn(arg)
		if err != nil {
			return nil, usageError{err}
		}
		for _, path := range paths {
			file, err := readFlowFile(path)
			if wrong, ok := errors.AsType[flow.Problems](err); ok {
				problems = append(problems, wrong...)
				continue
			} else if err != nil {
				return nil, err
			}
			if i := slices.IndexFunc(files, func(f flowFile) bool { return f.name == file.name && f.isFlow() }); i >= 0 && file.isFlow() {
				problems = append(problems, flow.Problem{Place: file.PlaceOf("name"), Message: fmt.Sprintf("%s describes the flow %q too; give one another name", files[i].path, file.name)})
			}
			files = append(files, file)
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return files, nil
}

func specsIn(root string) (paths []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, err
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch hidden := err == nil && path != "." && strings.HasPrefix(entry.Name(), "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err == nil && !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			paths = append(paths, filepath.Join(root, path))
		}
		return err
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file", root)
	}
	return paths, err
}

// located points a hub's problems with what stands under prefix at the lines of their file.
func located(err error, doc flow.Document, prefix string) error {
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || len(refusal.Problems) == 0 {
		return err
	}
	var problems flow.Problems
	for _, p := range refusal.Problems {
		problems = append(problems, flow.Problem{Place: doc.PlaceOf(prefix + p.Field), Message: p.Message})
	}
	return problems.Err()
}
