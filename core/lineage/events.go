package lineage

import (
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/core/state"
)

const (
	producer = "https://github.com/runnelhq/runnel"
	spec     = "https://openlineage.io/spec/"
	// namespace is that of jobs and of datasets, whose names are their ids.
	namespace = "runnel"
)

// object is a part of an OpenLineage event, whose published schemas give the keys.
type object = map[string]any

var eventTypes = map[string]string{
	state.Running: "START", state.Completed: "COMPLETE", state.Stopped: "COMPLETE", state.Killed: "ABORT", state.Failed: "FAIL",
}

// tellers holds what has been told of each running job's datasets, by job id.
type tellers map[string][]traced

// tell returns the event for a report, unless that holds no news.
func (all tellers) tell(r *report, t traced) (event object, news bool) {
	told := all[r.Run.JobID]
	if r.Schema == nil {
		kind := eventTypes[r.Run.Status]
		if r.Run.Status != state.Running {
			delete(all, r.Run.JobID)
		} else if r.resumed {
			kind = "RUNNING" // a run starts only once
		}
		sources, targets := concrete(r.Run.Sources), concrete(slices.Concat(r.Run.Sinks, r.Run.ErrorSinks))
		for _, t := range told {
			sources, targets = append(sources, t.Source), append(targets, t.Target)
		}
		return r.event(kind, named(sources), named(targets)), kind != ""
	}

	i := slices.IndexFunc(told, func(old traced) bool { return old.Link == t.Link })
	switch {
	case i < 0:
		told = append(told, t)
	case told[i].Covers(t.Edge) && told[i].in.Equal(t.in):
		return nil, false
	default:
		told[i] = t
	}
	all[r.Run.JobID] = told

	inputs, outputs := named([]string{t.Source}), named([]string{t.Target})
	for _, input := range inputs {
		input["facets"] = object{"schema": schemaFacet(t.in.Fields())}
	}
	if t.out != nil && t.Target != "" {
		// A facet replaces the one before, so it must speak for every source of the target.
		into := slices.DeleteFunc(slices.Clone(told), func(o traced) bool { return o.Target != t.Target || o.out == nil })
		outputs[0]["facets"] = outputFacets(into)
	}
	return r.event("RUNNING", inputs, outputs), true
}

func (r *report) event(kind string, inputs, outputs []object) object {
	run := object{"runId": uuid.NewSHA1(uuid.NameSpaceURL, []byte(producer+"/"+r.Run.Job+"/"+r.Run.JobID)).String()}
	if r.Run.Error != "" {
		run["facets"] = object{
			"errorMessage": facet("1-0-1", "ErrorMessageRunFacet", object{"message": r.Run.Error, "programmingLanguage": "Go"}),
		}
	}
	facets := object{"jobType": facet("2-0-4", "JobTypeJobFacet", object{"processingType": "STREAMING", "integration": "RUNNEL", "jobType": "JOB"})}
	if r.Run.Owner != "" {
		facets["ownership"] = facet("1-0-1", "OwnershipJobFacet", object{"owners": []object{{"name": "user:" + r.Run.Owner}}})
	}
	return object{
		"eventType": kind, "eventTime": r.at.UTC().Format(time.RFC3339Nano),
		"producer": producer, "schemaURL": spec + "2-0-2/OpenLineage.json#/$defs/RunEvent",
		"run": run, "job": object{"namespace": namespace, "name": r.Run.Job, "facets": facets},
		"inputs": inputs, "outputs": outputs,
	}
}

func facet(version, name string, body object) object {
	body["_producer"], body["_schemaURL"] = producer, spec+"facets/"+version+"/"+name+".json#/$defs/"+name
	return body
}

func named(ids []string) []object {
	datasets := []object{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if id != "" {
			datasets = append(datasets, object{"namespace": namespace, "name": id})
		}
	}
	return datasets
}

func schemaFacet(fields []arrow.Field) object {
	list := make([]object, len(fields))
	for i, f := range fields {
		list[i] = object{"name": f.Name, "type": vector.TypeName(f.Type)}
	}
	return facet("1-2-0", "SchemaDatasetFacet", object{"fields": list})
}

func outputFacets(into []traced) object {
	var fields []arrow.Field
	seen, made, filters := map[string]bool{}, map[string][]object{}, []object{}
	for _, t := range into {
		for _, f := range t.out.Fields() {
			if !seen[f.Name] {
				seen[f.Name], fields = true, append(fields, f)
			}
		}
		if t.Source == "" {
			continue
		}
		for _, c := range t.Columns {
			for _, from := range c.From {
				made[c.Name] = append(made[c.Name], inputField(t.Source, from, "DIRECT", kindOf(c)))
			}
		}
		for _, from := range t.Filters {
			filters = append(filters, inputField(t.Source, from, "INDIRECT", Filter))
		}
	}
	columns := object{}
	for name, inputs := range made {
		columns[name] = object{"inputFields": inputs}
	}
	return object{
		"schema":        schemaFacet(fields),
		"columnLineage": facet("1-2-0", "ColumnLineageDatasetFacet", object{"fields": columns, "dataset": filters}),
	}
}

func inputField(source, field, kind, subtype string) object {
	return object{"namespace": namespace, "name": source, "field": field, "transformations": []object{{"type": kind, "subtype": subtype}}}
}
