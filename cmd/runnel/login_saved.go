package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/pflag"

	"github.com/runnelhq/runnel/internal/durable"
	"github.com/runnelhq/runnel/internal/stored"
	"github.com/runnelhq/runnel/sdk/client"
)

const (
	credentialsFormat = 1
	// refreshEarly keeps a token from expiring on its way.
	refreshEarly = time.Minute
)

// credentials is the file that `runnel login` keeps.
type credentials struct {
	Version int `json:"version"`
	// Last is the server of the last login.
	Last    string                `json:"last,omitempty"`
	Servers map[string]savedLogin `json:"servers"`
}

type savedLogin struct {
	AccessToken  string `json:"accessToken"`
	RefreshToken string `json:"refreshToken"`
	// Expires is in epoch ms, by this machine's clock.
	Expires int64  `json:"expires"`
	CACert  string `json:"caCert,omitempty"`
}

func (l savedLogin) with(t client.Tokens) savedLogin {
	l.AccessToken, l.RefreshToken, l.Expires = t.AccessToken, t.RefreshToken, time.Now().UnixMilli()+t.ExpiresInMs
	return l
}

func (l savedLogin) fresh() bool { return time.Until(time.UnixMilli(l.Expires)) > refreshEarly }

func credentialsPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "runnel", "credentials.json"), err
}

func readCredentials() (credentials, error) {
	c := credentials{Version: credentialsFormat, Servers: map[string]savedLogin{}}
	path, homeless := credentialsPath()
	if homeless != nil {
		return c, nil
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	} else if json.Unmarshal(data, &c) != nil || c.Version != credentialsFormat || c.Servers == nil {
		return credentials{}, cmp.Or(stored.Newer(path, c.Version, credentialsFormat), fmt.Errorf("%s is damaged: delete it, and sign in again", path))
	}
	return c, nil
}

// editCredentials changes the file under a lock, as two commands must never spend the same refresh token.
func editCredentials(ctx context.Context, edit func(*credentials) error) error {
	path, err := credentialsPath()
	if err != nil {
		return fmt.Errorf("there is no folder to keep the login in: %w", err)
	} else if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	c, err := readCredentials()
	if err != nil {
		return err
	} else if err := edit(&c); err != nil {
		return err
	}
	data, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o600)
}

// chooseServer settles whether a command goes to a server. What was typed comes
// first, then the environment, then the last login.
func (h *hub) chooseServer(flags *pflag.FlagSet) {
	if flags.Changed("data-dir") && !flags.Changed("server") || h.server == "" && os.Getenv(variableOf("data-dir")) != "" {
		h.server = ""
		return
	}
	saved, err := readCredentials()
	if err != nil {
		fmt.Fprintln(os.Stderr, "runnel: passing over the saved logins:", err)
	}
	h.remembered = h.server == "" && saved.Last != ""
	if h.server = strings.TrimRight(cmp.Or(h.server, saved.Last), "/"); h.server != "" && !strings.Contains(h.server, "://") {
		h.server = "http://" + h.server
	}
	h.caCert = cmp.Or(h.caCert, saved.Servers[h.server].CACert)
}

// authorization gives the header that signs in to the server.
func (h *hub) authorization(ctx context.Context) (string, error) {
	id, secret := os.Getenv("RUNNEL_USER_ACCESS_KEY"), os.Getenv("RUNNEL_USER_SECRET_KEY")
	switch token := cmp.Or(os.Getenv("RUNNEL_TOKEN"), os.Getenv("RUNNEL_USER_TOKEN")); {
	case h.credentials != "":
		return h.credentials, nil
	case token != "":
		return "Bearer " + strings.TrimSpace(token), nil
	case id != "" && secret != "":
		return "AccessKey " + id + ":" + strings.TrimSpace(secret), nil
	case id != "" || secret != "":
		return "", usageError{errors.New("set both RUNNEL_USER_ACCESS_KEY and RUNNEL_USER_SECRET_KEY, or neither")}
	}
	return h.savedAuthorization(ctx)
}

// savedAuthorization gives the header for the saved login, which it refreshes if need be.
func (h *hub) savedAuthorization(ctx context.Context) (string, error) {
	saved, err := readCredentials()
	if err != nil {
		return "", err
	}
	login, ok := saved.Servers[h.server]
	if !ok {
		return "", fmt.Errorf("you are not signed in: run `runnel login --server %s`, or set RUNNEL_TOKEN", shellWord(h.server))
	} else if login.fresh() {
		return "Bearer " + login.AccessToken, nil
	}
	c, err := h.remote(nil)
	if err != nil {
		return "", err
	}
	err = editCredentials(ctx, func(saved *credentials) error {
		if login = saved.Servers[h.server]; login.fresh() {
			return nil // another command has refreshed it
		}
		tokens, err := c.Refresh(ctx, login.RefreshToken)
		login = login.with(tokens)
		saved.Servers[h.server] = login
		return err
	})
	return "Bearer " + login.AccessToken, err
}
