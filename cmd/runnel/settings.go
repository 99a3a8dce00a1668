package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/runnelhq/runnel/core/flow"
)

func variableOf(flag string) string {
	return "RUNNEL_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// flagsFromEnv sets each flag --a-b that was not given from RUNNEL_A_B.
func flagsFromEnv(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if value := os.Getenv(variableOf(f.Name)); value != "" && !f.Changed {
			if wrong := f.Value.Set(value); wrong != nil {
				err = fmt.Errorf("%s: %w", variableOf(f.Name), wrong)
			}
		}
	})
	return err
}

// flagsFromFile sets each flag that neither the command line nor the environment has from a file, if there is one.
func flagsFromFile(flags *pflag.FlagSet, path string) error {
	if path == "" {
		return nil
	}
	doc, err := readDocument(path)
	if err != nil {
		return err
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(doc.JSON(), &settings); err != nil {
		return err
	}
	var known []string
	flags.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		f := flags.Lookup(key)
		if f == nil || key == "config" {
			return doc.PlaceOf(key).Errorf("unknown key %s", flow.Choices(key, known))
		} else if f.Changed || os.Getenv(variableOf(key)) != "" {
			continue
		}
		var values []json.RawMessage
		_, repeats := f.Value.(pflag.SliceValue)
		if json.Unmarshal(settings[key], &values) != nil {
			values = []json.RawMessage{settings[key]}
		} else if !repeats && len(values) > 0 {
			return doc.PlaceOf(key).Errorf("takes one value, not a list")
		}
		if slices.ContainsFunc(values, func(v json.RawMessage) bool { return v[0] == '{' || v[0] == '[' }) {
			return doc.PlaceOf(key).Errorf("takes text, as --%s does, not a mapping or a list of lists", key)
		}
		for _, value := range texts(values, "") {
			if value == "" && repeats {
				// An empty path would be the working directory, and an empty address no limit.
				return doc.PlaceOf(key).Errorf("has an empty value; fill it in, or remove it")
			} else if err := f.Value.Set(value); err != nil {
				return doc.PlaceOf(key).Errorf("%v", err)
			}
		}
	}
	return nil
}
