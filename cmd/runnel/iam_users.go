package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

func (m *iamCommands) userTable() iamTable[client.Login, client.User] {
	return iamTable[client.Login, client.User]{m, (*client.Client).Users, []string{"USER", "ADMIN", "GROUPS", "PROVIDER", "CREATED"}, func(u client.User) [][]string {
		return [][]string{{u.Username, yesOrNo(u.IsAdmin), strings.Join(u.Groups, ", "), u.Issuer, timeOf(u.CreatedAt)}}
	}}
}

// withPassword makes a command for a user and their new password. It asks first, so
// that no data directory is held while somebody types.
func (m *iamCommands) withPassword(use, short string, act func(ctx context.Context, c *client.Client, user, password string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.MatchAll(cobra.MinimumNArgs(1), noPassword(1))}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		password, err := askNewPassword("New password for " + args[0])
		if err != nil {
			return err
		}
		return m.connect(cmd.Context(), nil, func(c *client.Client) error { return act(cmd.Context(), c, args[0], password) })
	}
	return cmd
}

func (m *iamCommands) users() *cobra.Command {
	t := m.userTable()
	return parentOf("users", "Manage users",
		t.list("List the users"), t.show("USER", "Show a user"), t.delete("USER", "Delete a user who owns no flow"),
		m.withPassword("create USER", "Make a user, with a password from a prompt or stdin", func(ctx context.Context, c *client.Client, user, password string) error {
			return t.one(c.Users().Create(ctx, client.Login{Username: user, Password: password}))
		}),
		m.withPassword("set-password USER", "Set a user's password from a prompt or stdin, and end their sessions", m.setPassword))
}

func (m *iamCommands) setPassword(ctx context.Context, c *client.Client, user, password string) error {
	return m.done(c.ResetPassword(ctx, user, password), "Set the password of %s, and ended their sessions.", user)
}

func (m *iamCommands) resetPassword() *cobra.Command {
	cmd := m.withPassword("reset-password [USER]", "Set a forgotten password, by default the admin's, through the server's --data-dir", m.setPassword)
	set := cmd.RunE
	cmd.Args, cmd.RunE = noPassword(1), func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("server") {
			return usageError{errors.New("reset-password works on the server's machine, with --data-dir; from elsewhere, an admin runs `runnel iam users set-password`")}
		} else if !cluster.IsDataDir(m.dataDir) {
			return usageError{fmt.Errorf("%s is no data directory; pass the --data-dir that `runnel server` is given", m.dataDir)}
		}
		m.server = ""
		return set(cmd, append(args, service.FirstUser))
	}
	return cmd
}

func (m *iamCommands) changePassword() *cobra.Command {
	cmd := &cobra.Command{Use: "change-password", Short: "Change your password; stdin may give the old and the new one, a line each", Args: noPassword(0)}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if m.server == "" {
			return usageError{errors.New("run `runnel login` first, or `runnel iam reset-password` if the password is forgotten")}
		}
		old, err := askPassword("Old password")
		if err != nil {
			return err
		}
		password, err := askNewPassword("New password")
		if err != nil {
			return err
		}
		return m.connect(cmd.Context(), nil, func(c *client.Client) error {
			return m.done(c.ChangePassword(cmd.Context(), old, password), "Changed your password, and ended your other sessions.")
		})
	}
	return cmd
}

func (m *iamCommands) whoami() *cobra.Command {
	return m.command("whoami", "Show whom commands act as", func(ctx context.Context, c *client.Client, _ []string) error {
		return m.userTable().one(c.Me(ctx))
	})
}

func (m *iamCommands) groups() *cobra.Command {
	t := iamTable[client.NewGroup, client.Group]{m, (*client.Client).Groups, []string{"GROUP", "POLICIES", "USERS"}, func(g client.Group) [][]string {
		return [][]string{{g.GroupName, strings.Join(g.Policies, ", "), strings.Join(g.Users, ", ")}}
	}}
	change := func(use, short string, call func(*client.Client, context.Context, string, string) error) *cobra.Command {
		return m.command(use, short, func(ctx context.Context, c *client.Client, args []string) error {
			return m.done(call(c, ctx, args[0], args[1]), "Changed the group %s.", args[0])
		})
	}
	return parentOf("groups", "Manage groups, which give users policies",
		t.list("List the groups"), t.show("GROUP", "Show a group"), t.delete("GROUP", "Delete a group"),
		m.command("create GROUP", "Make a group", func(ctx context.Context, c *client.Client, args []string) error {
			return t.one(c.Groups().Create(ctx, client.NewGroup{GroupName: args[0]}))
		}),
		change("add-user GROUP USER", "Add a user to a group", (*client.Client).AddUserToGroup),
		change("remove-user GROUP USER", "Remove a user from a group", (*client.Client).RemoveUserFromGroup),
		change("attach GROUP POLICY", "Give a group a policy", (*client.Client).AttachGroupPolicy),
		change("detach GROUP POLICY", "Take a policy from a group", (*client.Client).DetachGroupPolicy))
}

func (m *iamCommands) policies() *cobra.Command {
	t := iamTable[client.PolicyEdit, client.Policy]{m, (*client.Client).Policies, []string{"POLICY", "GROUPS"}, func(p client.Policy) [][]string {
		return [][]string{{p.Name, strings.Join(p.Groups, ", ")}}
	}}
	fromFile := func(use, short string, put func(context.Context, *client.Client, string, json.RawMessage) (client.Policy, error)) *cobra.Command {
		return m.command(use, short, func(ctx context.Context, c *client.Client, args []string) error {
			document, err := readDocument(args[1])
			if err != nil {
				return err
			}
			p, err := put(ctx, c, args[0], document.JSON())
			if refusal, ok := errors.AsType[*client.Error](err); ok {
				if field, within := strings.CutPrefix(refusal.Field, "document."); within {
					return document.PlaceOf(field).Errorf("%s", strings.TrimPrefix(refusal.Message, refusal.Field+": "))
				}
			}
			return t.one(p, err)
		})
	}
	return parentOf("policies", "Manage policies",
		t.list("List the policies"), t.delete("POLICY", "Delete a policy that no group holds"),
		m.command("show POLICY", "Print a policy's document", func(ctx context.Context, c *client.Client, args []string) error {
			p, err := c.Policies().Get(ctx, args[0])
			if err != nil || m.asJSON {
				return t.one(p, err)
			}
			var text bytes.Buffer
			err = json.Indent(&text, p.Document, "", "  ")
			fmt.Println(&text)
			return err
		}),
		fromFile("create POLICY FILE", "Make a policy from a file of JSON or YAML", func(ctx context.Context, c *client.Client, name string, document json.RawMessage) (client.Policy, error) {
			return c.Policies().Create(ctx, client.PolicyEdit{Name: name, Document: document})
		}),
		fromFile("update POLICY FILE", "Replace a policy's document", func(ctx context.Context, c *client.Client, name string, document json.RawMessage) (client.Policy, error) {
			return c.UpdatePolicy(ctx, name, document)
		}))
}
