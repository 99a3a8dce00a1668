package service

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/core/state"
)

// firstKey is made when the first value is sealed.
const firstKey = "default"

// seal encrypts a value for the state. Like unseal, it needs the data directory
// to be owned, and must not be called inside a View.
func (s *Service) seal(data []byte) ([]byte, error) {
	_, version, err := s.versionInUse()
	if err != nil {
		return nil, err
	}
	return version.Seal(data)
}

// versionInUse returns the version that seals new values, and makes it if need be.
func (s *Service) versionInUse() (secret.Ref, secret.Version, error) {
	ref, _ := s.keyInUse()
	version, err := s.keyVersion(ref)
	// `runnel run` has its file, so it can go on without the specs under a lost master key.
	if ref.N == 0 || errors.Is(err, secret.ErrOtherMaster) && s.onlySpecsSealed() {
		ref.N++
		// After a conflict, another request has made the version.
		if err := s.addKeyVersion(ref); err != nil && !errors.Is(err, state.ErrConflict) {
			return ref, version, err
		}
		version, err = s.keyVersion(ref)
	}
	return ref, version, s.explainMasterKey(err)
}

// unseal returns what seal was given. Its error reads on from "cannot read X, as".
func (s *Service) unseal(sealed []byte) ([]byte, error) {
	envelope, err := secret.Parse(sealed)
	if err != nil {
		return nil, err
	}
	version, err := s.keyVersion(envelope.Ref)
	if err != nil {
		return nil, err
	}
	return version.Open(envelope)
}

// checkMasterKey refuses a master key other than the one that the state was sealed under.
func (s *Service) checkMasterKey() error {
	ref, _ := s.keyInUse()
	if ref.N == 0 {
		return nil
	}
	_, err := s.keyVersion(ref)
	return s.explainMasterKey(err)
}

func (s *Service) explainMasterKey(err error) error {
	if !errors.Is(err, secret.ErrOtherMaster) {
		return err
	}
	file := filepath.Join(s.opts.DataDir, secret.KeyFile)
	given := "RUNNEL_MASTER_KEY"
	if s.opts.MasterKey == "" {
		given = file
	}
	return fmt.Errorf("the master key in %s is not the one that the secrets in %s were sealed under: "+
		"set RUNNEL_MASTER_KEY to that key, or unset it and put the saved key file back as %s", given, s.opts.DataDir, file)
}

func (s *Service) onlySpecsSealed() (only bool) {
	s.node.View(func(all *state.State) { only = len(all.IAM.Users) == 0 && len(all.Resources) == 0 })
	return only
}

// keyInUse names the version that seals new values. Its number is 0 if there is none yet.
func (s *Service) keyInUse() (ref secret.Ref, since time.Time) {
	ref = secret.Ref{Key: firstKey}
	s.node.View(func(all *state.State) {
		if name := all.Keys.InUse; name != "" {
			ref, since = secret.Ref{Key: name, N: len(all.Keys.Versions[name])}, time.UnixMilli(all.Keys.Since)
		}
	})
	return ref, since
}

func (s *Service) keyVersion(ref secret.Ref) (secret.Version, error) {
	var wrapped []byte
	s.node.View(func(all *state.State) {
		if versions := all.Keys.Versions[ref.Key]; ref.N >= 1 && ref.N <= len(versions) {
			wrapped = versions[ref.N-1].Wrapped
		}
	})
	if wrapped == nil {
		return secret.Version{}, fmt.Errorf("version %d of its key %q is not in the state", ref.N, ref.Key)
	}
	return s.key.Version(ref, wrapped)
}

func (s *Service) addKeyVersion(ref secret.Ref) error {
	version := state.KeyVersion{Wrapped: s.key.NewVersion(), Created: time.Now().UnixMilli()}
	return s.node.Apply(state.Command{Keys: &state.KeysCommand{Add: &state.AddKeyVersion{Key: ref.Key, N: ref.N, KeyVersion: version}}})
}
