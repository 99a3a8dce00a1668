package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/sdk/client"
)

// resource is a connection or a catalog, as the commands for both see it.
type resource struct {
	name, kind, description string
	settings                json.RawMessage
	machineRole             bool
	// edit is what an answer says was changed.
	edit *client.Edited
}

// resourceKind turns resources into one kind's requests, and its answers back.
type resourceKind[Edit, Item any] struct {
	noun, example string
	// keys are those of an entry in a flow file: its name's, its settings', and the others.
	keys     []string
	registry func(*client.Client) client.Registry[Edit, Item]
	request  func(r resource, dryRun bool, positions string) Edit
	answer   func(Item) resource
}

var connections = resourceKind[client.ConnectionEdit, client.Connection]{
	noun: "connection", example: "kafka-prod --type kafka --set bootstrap.servers=kafka:9092 --file secrets.yaml",
	keys:     []string{"id", "properties", "connectionId", "type", "description", "useMachineRole"},
	registry: (*client.Client).Connections,
	request: func(r resource, dryRun bool, positions string) client.ConnectionEdit {
		if positions != "keep" {
			positions = ""
		}
		return client.ConnectionEdit{
			ID: r.name, Type: r.kind, Properties: r.settings, Description: r.description, UseMachineRole: r.machineRole, DryRun: dryRun, Positions: positions,
		}
	},
	answer: func(c client.Connection) resource {
		return resource{c.ID, c.Type, c.Description, c.Properties, c.UseMachineRole, c.Edit}
	},
}

var catalogs = resourceKind[client.CatalogEdit, client.Catalog]{
	noun: "catalog", example: "prod --set catalog-type=rest --set uri=https://catalog.example.com --set s3.connectionId=lake",
	keys:     []string{"name", "config", "description", "useMachineRole"},
	registry: (*client.Client).Catalogs,
	request: func(r resource, dryRun bool, _ string) client.CatalogEdit {
		return client.CatalogEdit{Name: r.name, Config: r.settings, Description: r.description, UseMachineRole: r.machineRole, DryRun: dryRun}
	},
	answer: func(c client.Catalog) resource {
		return resource{c.Name, map[bool]string{false: "registered", true: "embedded"}[c.Embedded], c.Description, c.Config, c.UseMachineRole, c.Edit}
	},
}

func (k resourceKind[Edit, Item]) command(h *hub) *cobra.Command {
	cmd, asJSON := group(k.noun+"s", "Register, test and browse "+k.noun+"s")
	names := h.completer(func(ctx context.Context, c *client.Client) (names []string, err error) {
		list, err := k.registry(c).List(ctx)
		for _, item := range list {
			names = append(names, k.answer(item).name)
		}
		return names, err
	})
	onOne := func(verb, short string, act func(ctx context.Context, all client.Registry[Edit, Item], name string) error) *cobra.Command {
		return h.command(&cobra.Command{Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: names},
			func(ctx context.Context, c *client.Client, args []string) error {
				return act(ctx, k.registry(c), args[0])
			})
	}
	changing := k.saveCommand(h, update)
	changing.ValidArgsFunction = names
	cmd.AddCommand(k.saveCommand(h, create), changing,
		h.command(&cobra.Command{Use: "list", Short: "List the " + k.noun + "s that you may use", Args: cobra.NoArgs},
			func(ctx context.Context, c *client.Client, _ []string) error {
				list, err := k.registry(c).List(ctx)
				return printList(list, err, *asJSON, []string{"NAME", "TYPE", "DESCRIPTION"}, func(item Item) []string {
					r := k.answer(item)
					return []string{r.name, r.kind, r.description}
				})
			}),
		onOne("show", "Show a "+k.noun+", without its secrets", func(ctx context.Context, all client.Registry[Edit, Item], name string) error {
			item, err := all.Get(ctx, name)
			if err != nil {
				return err
			} else if *asJSON {
				return printJSON(item)
			}
			text, _ := json.Marshal(item)
			return writeYAML(os.Stdout, text)
		}),
		onOne("delete", "Forget a "+k.noun+" that nothing uses", func(ctx context.Context, all client.Registry[Edit, Item], name string) error {
			return said(all.Delete(ctx, name), "%s %s is deleted", k.noun, name)
		}),
		onOne("test", "Reach a "+k.noun+", and sign in", func(ctx context.Context, all client.Registry[Edit, Item], name string) error {
			result, err := all.Test(ctx, k.request(resource{name: name}, false, ""))
			if err == nil && *asJSON {
				err = printJSON(result)
			}
			if err == nil && !result.Success {
				return errors.New(printable(result.Error))
			} else if *asJSON {
				return err
			}
			return said(err, "%s %s works", k.noun, name)
		}),
		onOne("datasets", "List the topics, tables or buckets behind a "+k.noun, func(ctx context.Context, all client.Registry[Edit, Item], name string) error {
			found, err := all.Datasets(ctx, name)
			return printList(found, err, *asJSON, []string{"DATASET"}, func(d client.Dataset) []string {
				return []string{strings.TrimPrefix(d.Namespace+"."+d.Name, ".")}
			})
		}))
	return cmd
}

// saveCommand is create, or update, which keeps the settings that it is not given.
func (k resourceKind[Edit, Item]) saveCommand(h *hub, verb string) *cobra.Command {
	var given resource
	var file, positions string
	var set, unset []string
	cmd := &cobra.Command{Use: verb + " NAME", Short: "Register a " + k.noun, Args: cobra.ExactArgs(1), Example: "  runnel " + k.noun + "s create " + k.example}
	flags := cmd.Flags()
	flags.StringArrayVar(&set, "set", nil, "a setting as `key=value`; may be repeated. Other users of this machine can see it, so put secrets in --file")
	flags.StringVar(&file, "file", "", "a `file` of settings, in YAML or JSON, in which ${VAR} is expanded")
	flags.StringVar(&given.description, "description", "", "what it is for")
	flags.BoolVar(&given.machineRole, "use-machine-role", false, "let it use the server's own cloud identity")
	if verb == update {
		cmd.Short, cmd.Example = "Change some of a "+k.noun+"'s settings", ""
		flags.StringArrayVar(&unset, "unset", nil, "a `key` to remove; may be repeated")
		flags.StringVar(&positions, "positions", "", "keep, to say that a new address leads to the same system")
	} else if k.noun == connections.noun {
		flags.StringVar(&given.kind, "type", "", strings.Join(flow.ConnectionTypes, ", ")+", or a plugin's name")
		completeWords(cmd, "type", flow.ConnectionTypes...)
	}
	return h.command(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		r, all := given, k.registry(c)
		if r.name = args[0]; verb == update {
			stored, err := all.Get(ctx, r.name)
			if err != nil {
				return err
			}
			old := k.answer(stored)
			r.settings, r.description = old.settings, cmp.Or(r.description, old.description)
			r.machineRole = r.machineRole || old.machineRole && !flags.Changed("use-machine-role")
		}
		if r.settings, err = overlay(r.settings, file, set, unset); err != nil {
			return err
		} else if verb == create {
			_, err = all.Create(ctx, k.request(r, false, ""))
		} else {
			_, err = all.Update(ctx, r.name, k.request(r, false, positions))
		}
		return said(err, "%s %s is %sd", k.noun, r.name, verb)
	})
}

// overlay changes an object of settings by a file's, and then by single ones.
func overlay(base json.RawMessage, file string, set, unset []string) (json.RawMessage, error) {
	settings := map[string]json.RawMessage{}
	_ = json.Unmarshal(base, &settings) // there may be none
	if file != "" {
		doc, err := readDocument(file)
		if err != nil {
			return nil, err
		}
		_ = json.Unmarshal(doc.JSON(), &settings) // it is an object
	}
	for _, pair := range set {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usageError{errors.New("--set takes key=value")}
		}
		settings[key], _ = json.Marshal(value)
	}
	for _, key := range unset {
		if settings[key] == nil {
			return nil, usageError{fmt.Errorf("--unset: there is no setting %q", key)}
		}
		delete(settings, key)
	}
	return json.Marshal(settings)
}

// applyAll registers the entries of this kind that flow files have.
func (k resourceKind[Edit, Item]) applyAll(ctx context.Context, a *applying, files []flowFile) error {
	seen := map[string]flow.Document{}
	for _, file := range files {
		for i, entry := range file.List(k.noun + "s") {
			at := fmt.Sprintf("%ss[%d].", k.noun, i)
			if err := entry.CheckKeys(k.keys...); err != nil {
				return err
			}
			var fields map[string]json.RawMessage
			_ = json.Unmarshal(entry.JSON(), &fields) // it is an object
			r := resource{
				name: cmp.Or(entry.Text("connectionId"), entry.Text(k.keys[0])), kind: entry.Text("type"), description: entry.Text("description"),
				settings: fields[k.keys[1]], machineRole: bytes.Equal(fields["useMachineRole"], []byte("true")),
			}
			if first, ok := seen[r.name]; ok && len(entry.Diff(first)) > 0 {
				return file.PlaceOf(at+k.keys[0]).Errorf("%s defines the %s %q in another way; make them equal, or keep one", first.PlaceOf("").File, k.noun, r.name)
			} else if r.name == "" {
				return file.PlaceOf(at + k.keys[0]).Errorf("is missing; add it")
			} else if ok {
				continue
			}
			seen[r.name] = entry
			s, err := k.applyOne(ctx, a, r)
			if err := a.unlessPending(&s, located(err, file.Document, at)); err != nil {
				return err
			}
			a.report(s)
		}
	}
	return nil
}

func (k resourceKind[Edit, Item]) applyOne(ctx context.Context, a *applying, r resource) (step, error) {
	s, all, request := step{Kind: k.noun, Name: r.name, Action: update}, k.registry(a.Client), k.request(r, a.dryRun, a.positions)
	item, err := all.Get(ctx, r.name)
	if client.IsCode(err, client.CodeNotFound) || err == nil && k.answer(item).kind == "embedded" {
		s.Action = create
		item, err = all.Create(ctx, request)
	} else if err == nil {
		item, err = all.Update(ctx, r.name, request)
	}
	if edit := k.answer(item).edit; edit != nil {
		if s.Edited = *edit; s.Action == update && len(edit.Changes) == 0 {
			s.Action = unchanged
		}
	}
	return s, err
}
