package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"
	"golang.org/x/term"

	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

const defaultServer = "http://127.0.0.1:8080"

func loginCommand(h *hub) *cobra.Command {
	var username string
	var oidc bool
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Sign in to a server, which later commands then use",
		Long:  "Sign in to a server, which later commands then use. The default is the last one, or " + defaultServer + ".\nThe password comes from a prompt, or from stdin.",
		Args:  noPassword(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			h.server = cmp.Or(h.server, defaultServer)
			c, err := h.remote(nil)
			if err != nil {
				return err
			}
			var tokens client.Tokens
			if oidc {
				tokens, err = signInByBrowser(cmd.Context(), c)
			} else {
				tokens, err = signInByPassword(cmd.Context(), c, username, h.server)
			}
			if err != nil {
				return err
			}
			return h.saveLogin(cmd.Context(), tokens)
		},
	}
	cmd.Flags().StringVarP(&username, "username", "u", service.FirstUser, "whom to sign in as")
	cmd.Flags().BoolVar(&oidc, "oidc", false, "sign in at the server's OIDC provider, with a browser on this machine")
	cmd.MarkFlagsMutuallyExclusive("username", "oidc")
	return cmd
}

func signInByPassword(ctx context.Context, c *client.Client, username, server string) (client.Tokens, error) {
	password, err := askPassword(fmt.Sprintf("Password for %s at %s", username, server))
	if err != nil {
		return client.Tokens{}, err
	}
	return c.Login(ctx, username, password)
}

func signInByBrowser(ctx context.Context, c *client.Client) (client.Tokens, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return client.Tokens{}, err
	}
	defer func() { _ = l.Close() }()
	verifier := oauth2.GenerateVerifier()
	begun, err := c.StartSignIn(ctx, client.SignInRequest{CodeChallenge: oauth2.S256ChallengeFromVerifier(verifier), Port: l.Addr().(*net.TCPAddr).Port})
	if err != nil {
		return client.Tokens{}, err
	}
	answers := make(chan client.SignInAnswer, 1)
	page := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("state") != begun.State {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "Close this page, and go back to the terminal.")
		select {
		case answers <- client.SignInAnswer{State: begun.State, Code: r.FormValue("code"), Error: r.FormValue("error"), CodeVerifier: verifier}:
		default:
		}
	})}
	go func() { _ = page.Serve(l) }()
	fmt.Fprintf(os.Stderr, "Open this address in a browser on this machine:\n\n%s\n\n", printable(begun.URL))
	select {
	case answer := <-answers:
		return c.FinishSignIn(ctx, answer)
	case <-time.After(service.SignInLife):
		return client.Tokens{}, errors.New("the browser did not come back in time: run the command again")
	}
}

func (h *hub) saveLogin(ctx context.Context, tokens client.Tokens) (err error) {
	login := savedLogin{}.with(tokens)
	if h.caCert != "" {
		if login.CACert, err = filepath.Abs(h.caCert); err != nil {
			return err
		}
	}
	err = editCredentials(ctx, func(saved *credentials) error {
		saved.Last, saved.Servers[h.server] = h.server, login
		return nil
	})
	if err == nil {
		fmt.Printf("Signed in to %s as %s. Commands without --data-dir now go there.\n", h.server, printable(tokens.Username))
	}
	return err
}

func logoutCommand(h *hub) *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "End the session that `runnel login` began, and forget its tokens",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return h.logout(cmd.Context()) },
	}
}

func (h *hub) logout(ctx context.Context) error {
	saved, err := readCredentials()
	if err != nil {
		return err
	} else if _, ok := saved.Servers[h.server]; !ok {
		fmt.Println("You are not signed in.")
		return nil
	}
	c, failed := h.remote(h.savedAuthorization)
	if failed == nil {
		failed = c.Logout(ctx)
	}
	err = editCredentials(ctx, func(saved *credentials) error {
		if delete(saved.Servers, h.server); saved.Last == h.server {
			saved.Last = ""
		}
		return nil
	})
	if err != nil {
		return err
	} else if failed != nil && !client.IsCode(failed, client.CodeUnauthorized) {
		return fmt.Errorf("the tokens are forgotten here, but the server could not be told to end the session: %w", failed)
	}
	fmt.Printf("Signed out of %s.\n", h.server)
	return nil
}

// noPassword allows n arguments, and does not repeat a further one, which may be a password.
func noPassword(n int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > n {
			return errors.New("too many arguments; a password comes from a prompt or from stdin, where other users cannot see it")
		}
		return nil
	}
}

// stdinLines is bounded, in case stdin is no password.
var stdinLines = bufio.NewReader(io.LimitReader(os.Stdin, 64<<10))

// askPassword prompts on a terminal, and otherwise reads a line of stdin.
func askPassword(prompt string) (string, error) {
	if !isTerminal(os.Stdin) {
		line, _ := stdinLines.ReadString('\n')
		if line = strings.TrimRight(line, "\r\n"); line == "" {
			return "", usageError{errors.New("stdin is no terminal, and holds no password: give each on a line of its own")}
		}
		return line, nil
	}
	fd := int(os.Stdin.Fd())
	echoing, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	// Ctrl-C would leave the terminal without its echo.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Fprint(os.Stderr, prompt, ": ")
	defer fmt.Fprintln(os.Stderr)
	var password []byte
	read := make(chan error, 1)
	go func() {
		var err error
		password, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case err := <-read:
		return string(password), err
	case <-ctx.Done():
		return "", errors.Join(errors.New("interrupted"), term.Restore(fd, echoing))
	}
}

// askNewPassword asks twice where the user cannot see what they type.
func askNewPassword(prompt string) (string, error) {
	password, err := askPassword(prompt)
	if err != nil || !isTerminal(os.Stdin) {
		return password, err
	}
	again, err := askPassword("Once more")
	if err == nil && again != password {
		err = usageError{errors.New("the two passwords differ")}
	}
	return password, err
}
