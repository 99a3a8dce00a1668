package service

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/blob"
	"github.com/runnelhq/runnel/internal/s3client"
	"github.com/runnelhq/runnel/sdk/trust"
)

// checkLocation refuses a request's location by its field, or gives it its one spelling.
func (s *Service) checkLocation(l state.Location) (state.Location, error) {
	switch {
	case l.Path != "" && l.ConnectionID+l.S3Prefix != "":
		return l, fieldErrorf("path", "give either path, or connectionId and s3Prefix")
	case l.Path != "" && !filepath.IsAbs(l.Path):
		return l, fieldErrorf("path", "must be an absolute path")
	case l.Path != "":
		if isWithin(l.Path, s.opts.DataDir) {
			return l, fieldErrorf("path", "must lie outside the data directory")
		}
		return state.Location{Path: filepath.Clean(l.Path)}, nil
	case l.ConnectionID == "":
		return l, fieldErrorf("connectionId", "is required: give an S3 connection and s3Prefix, or else path")
	}
	bucket, prefix, err := blob.ParseS3(l.S3Prefix)
	if err != nil {
		return l, fieldErrorf("s3Prefix", "%v", err)
	}
	l.S3Prefix = "s3://" + path.Join(bucket, prefix)
	_, _, err = s.s3Connection(l.ConnectionID)
	return l, err
}

// isWithin reports whether a path leads to a folder or into it, by way of links too.
func isWithin(name, folder string) bool {
	_, err := trust.Policy{Confined: true, Roots: []string{folder}}.Resolve(name)
	return err == nil
}

// openBlob returns the store at a location, with its connection as that is now. It sends no request.
func (s *Service) openBlob(ctx context.Context, l state.Location) (blob.Store, error) {
	if l.Path != "" {
		return blob.Folder(l.Path), nil
	}
	access, policy, err := s.s3Connection(l.ConnectionID)
	if err != nil {
		return nil, err
	}
	return blob.S3(ctx, access, policy, l.S3Prefix)
}

func (s *Service) s3Connection(name string) (access s3client.Config, policy trust.Policy, err error) {
	var r state.Resource
	s.node.View(func(all *state.State) {
		if found := all.Resources[state.ResourceKey(state.Connection, name)]; found != nil {
			r = *found
		}
	})
	if r.Name == "" {
		return access, policy, fieldErrorf("connectionId", "there is no connection %q; register it first", name)
	} else if r.Type != "s3" {
		return access, policy, fieldErrorf("connectionId", "the connection %q has the type %s, not s3", name, r.Type)
	}
	properties, err := s.unseal(r.Sealed)
	if err != nil {
		return access, policy, fmt.Errorf("cannot read the connection %s, as %w", name, err)
	}
	access, err = s3Access(properties)
	return access, s.policyFor(flow.Reach{MachineRole: r.MachineRole}), err
}

// s3Access reads the properties of an S3 connection, which its plugin has checked.
func s3Access(properties []byte) (s3client.Config, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(properties))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return s3client.Config{}, errors.New("the properties of the connection are not an object")
	}
	get := func(key string) string {
		for _, value := range []any{fields["s3."+key], fields[key]} {
			if value != nil {
				return fmt.Sprint(value)
			}
		}
		return ""
	}
	return s3client.Config{
		Endpoint: get("endpoint"), Region: get("region"), PathStyle: strings.EqualFold(get("pathStyle"), "true"),
		AccessKey: get("accessKey"), SecretKey: get("secretKey"), SessionToken: get("sessionToken"),
		CA: get("ca"), Proxy: get("proxy"), RoleARN: get("roleArn"), ExternalID: get("externalId"), STSEndpoint: get("stsEndpoint"),
	}, nil
}
