package service

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/core/state"
)

func withMasterKey(t *testing.T, dir, master string, use func(*Service)) {
	t.Helper()
	s := New(Options{DataDir: dir, MasterKey: strings.Repeat(master, 16), Log: hclog.NewNullLogger()})
	if _, err := s.own(t.Context(), true); err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	use(s)
}

func TestALostMasterKeyStopsOnlyAServer(t *testing.T) {
	dir := t.TempDir()
	var first []byte
	withMasterKey(t, dir, "a", func(s *Service) { first, _ = s.seal([]byte("first")) })
	withMasterKey(t, dir, "b", func(s *Service) {
		if _, err := s.unseal(first); !errors.Is(err, secret.ErrOtherMaster) || s.checkMasterKey() == nil {
			t.Errorf("under another key: %v, %v", err, s.checkMasterKey())
		}
		second, err := s.seal([]byte("second"))
		if data, _ := s.unseal(second); string(data) != "second" {
			t.Fatalf("a run cannot go on: %v", err)
		}
		if _, err := s.Secure(t.Context(), "", ""); err != nil {
			t.Fatal(err)
		}
	})
	withMasterKey(t, dir, "a", func(s *Service) {
		if data, err := s.unseal(first); string(data) != "first" {
			t.Errorf("the key that was found again opens nothing: %v", err)
		}
		if _, err := s.seal(nil); err == nil || !strings.Contains(err.Error(), "RUNNEL_MASTER_KEY") {
			t.Errorf("a server's data is sealed under two keys: %v", err)
		}
	})
}

func TestTokensEndWithTheirSessionOrKey(t *testing.T) {
	withMasterKey(t, t.TempDir(), "a", func(s *Service) {
		ctx := t.Context()
		if _, err := s.Secure(ctx, "", ""); err != nil {
			t.Fatal(err)
		}
		admin, _ := s.storedUser(ctx, FirstUser)
		holds := func(tokens Tokens) bool {
			_, err := s.Authenticate(ctx, "Bearer "+tokens.Access)
			return err == nil
		}
		expired, err := s.openSession(ctx, FirstUser, admin, 0)
		if _, refusal := s.Refresh(ctx, expired.Refresh); err != nil || holds(expired) || !errors.Is(refusal, ErrUnauthorized) {
			t.Errorf("an expired session goes on: %v, %v", err, refusal)
		}

		tokens, _ := s.openSession(ctx, FirstUser, admin, time.Hour)
		if err := s.RotateKey(ctx, iam.Local, firstKey); err != nil || !holds(tokens) {
			t.Errorf("a rotation signs users out: %v", err)
		}
		earlier := &state.UseKey{Key: firstKey, At: time.Now().Add(-accessLife - time.Second).UnixMilli()}
		if err := s.node.Apply(state.Command{Keys: &state.KeysCommand{Use: earlier}}); err != nil || holds(tokens) {
			t.Errorf("a retired key still signs users in: %v", err)
		}
		if tokens, err = s.Refresh(ctx, tokens.Refresh); !holds(tokens) {
			t.Errorf("the session does not outlive the key: %v", err)
		}
	})
}
