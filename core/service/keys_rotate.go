package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/core/state"
)

// Key is a named key, without its material.
type Key struct {
	ID    string
	InUse bool
	// Versions begins with version 1.
	Versions []KeyVersion
}

// KeyVersion says when a version was made, and how many stored values it wraps.
type KeyVersion struct {
	Created int64
	Wraps   int
}

// rewrapBatch keeps a Raft entry small.
const rewrapBatch = 256

// Keys lists the keys by name.
func (s *Service) Keys(ctx context.Context, who iam.Principal) (keys []Key, err error) {
	if err := s.RequireAdmin(ctx, who, "kms:ListKeys", "key:*"); err != nil {
		return nil, err
	}
	err = s.readState(ctx, func(all *state.State) {
		wraps := map[secret.Ref]int{}
		for _, e := range envelopes(all) {
			wraps[e.Ref]++
		}
		for _, id := range slices.Sorted(maps.Keys(all.Keys.Versions)) {
			key := Key{ID: id, InUse: id == all.Keys.InUse}
			for i, v := range all.Keys.Versions[id] {
				key.Versions = append(key.Versions, KeyVersion{v.Created, wraps[secret.Ref{Key: id, N: i + 1}]})
			}
			keys = append(keys, key)
		}
	})
	return keys, err
}

func envelopes(all *state.State) (found []secret.Envelope) {
	all.EachSealed(func(sealed *[]byte) {
		if e, err := secret.Parse(*sealed); err == nil {
			found = append(found, e)
		}
	})
	return found
}

// Key returns one key.
func (s *Service) Key(ctx context.Context, who iam.Principal, id string) (Key, error) {
	keys, err := s.Keys(ctx, who)
	if err != nil {
		return Key{}, err
	} else if i := slices.IndexFunc(keys, func(k Key) bool { return k.ID == id }); i >= 0 {
		return keys[i], nil
	}
	return Key{}, doesNotExist("key", id)
}

// CreateKey makes a key. It wraps nothing until [Service.UseKey].
func (s *Service) CreateKey(ctx context.Context, who iam.Principal, id string) error {
	return s.changeKeys(ctx, who, "kms:CreateKey", id, func() error {
		if err := iam.CheckName("keyId", id); err != nil {
			return err
		}
		err := s.addKeyVersion(secret.Ref{Key: id, N: 1})
		if errors.Is(err, ErrConflict) {
			return errorf(ErrConflict, "the key %q exists already", id)
		}
		return err
	})
}

// RotateKey gives a key a new version. If the key is in use, that wraps all that is stored.
func (s *Service) RotateKey(ctx context.Context, who iam.Principal, id string) error {
	return s.changeKeys(ctx, who, "kms:RotateKey", id, func() error {
		key, err := s.Key(ctx, who, id)
		if err != nil {
			return err
		}
		return s.addKeyVersion(secret.Ref{Key: id, N: len(key.Versions) + 1})
	})
}

// UseKey makes a key wrap all that is stored, now and later.
func (s *Service) UseKey(ctx context.Context, who iam.Principal, id string) error {
	return s.changeKeys(ctx, who, "kms:UseKey", id, func() error {
		return s.applyCommand(ctx, state.Command{Keys: &state.KeysCommand{Use: &state.UseKey{Key: id, At: time.Now().UnixMilli()}}})
	})
}

func (s *Service) changeKeys(ctx context.Context, who iam.Principal, action, id string, change func() error) error {
	if err := s.RequireAdmin(ctx, who, action, "key:"+id); err != nil {
		return err
	} else if _, err := s.own(ctx, false); err != nil {
		return err
	} else if err := s.checkMasterKey(); err != nil {
		return err
	} else if err := s.audit(ctx, who, audit.Event{Action: action, Resource: "key:" + id}, change()); err != nil {
		return err
	}
	return s.rewrap()
}

// rewrap moves stored values to the version in use. Earlier versions are kept, so
// a crash in between, or a value that is saved meanwhile, loses nothing.
func (s *Service) rewrap() error {
	ref, next, err := s.versionInUse()
	if err != nil {
		return err
	}
	var stored []secret.Envelope
	s.node.View(func(all *state.State) { stored = envelopes(all) })
	var swaps []state.Swap
	for _, e := range stored {
		if e.Ref == ref {
			continue
		}
		var head []byte
		version, err := s.keyVersion(e.Ref)
		if err == nil {
			head, err = version.Rewrap(e, next)
		}
		if err != nil {
			s.opts.Log.Warn("a stored value stays under its old key, as "+err.Error(), "key", e.Key, "version", e.N)
			continue
		}
		swaps = append(swaps, state.Swap{Old: e.Head, New: head})
	}
	for batch := range slices.Chunk(swaps, rewrapBatch) {
		if err := s.node.Apply(state.Command{Keys: &state.KeysCommand{Rewrap: batch}}); err != nil {
			return err
		}
	}
	return nil
}

// changeMasterKey puts what the old master key wraps under the present one, in one
// Raft entry. It then rotates the key in use, as the old master key still opens the
// earlier versions in any copy of the state.
func (s *Service) changeMasterKey(ctx context.Context, oldMaster string) error {
	if oldMaster = strings.TrimSpace(oldMaster); oldMaster == "" {
		return nil
	}
	old, err := secret.Load(oldMaster, "")
	if err != nil {
		return fmt.Errorf("RUNNEL_OLD_MASTER_KEY: %w", err)
	}
	var swaps []state.Swap
	s.node.View(func(all *state.State) {
		for _, versions := range all.Keys.Versions {
			for _, v := range versions {
				_, stale := s.key.Open(v.Wrapped)
				if material, err := old.Open(v.Wrapped); err == nil && stale != nil {
					swaps = append(swaps, state.Swap{Old: v.Wrapped, New: s.key.Seal(material)})
				}
			}
		}
	})
	if swaps == nil {
		return nil
	}
	err = s.node.Apply(state.Command{Keys: &state.KeysCommand{Remaster: swaps}})
	if err := s.audit(ctx, iam.Local, audit.Event{Action: "kms:ChangeMasterKey", Resource: "key:*"}, err); err != nil {
		return err
	}
	s.opts.Log.Info("the master key is changed; RUNNEL_OLD_MASTER_KEY is no longer needed")
	ref, _ := s.keyInUse()
	if err := s.RotateKey(ctx, iam.Local, ref.Key); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil // another node has just done the same
}
