package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

func (m *iamCommands) accessKeys() *cobra.Command {
	t := iamTable[client.NewAccessKey, client.AccessKey]{m, (*client.Client).AccessKeys, []string{"ID", "USER", "CREATED", "EXPIRES"}, func(k client.AccessKey) [][]string {
		return [][]string{{k.AccessKeyID, k.Username, timeOf(k.CreatedAt), cmp.Or(timeOf(k.ExpiresAt), "never")}}
	}}
	var life time.Duration
	create := m.command("create [USER]", "Make an access key, by default your own", func(ctx context.Context, c *client.Client, args []string) error {
		request := client.NewAccessKey{Username: cmp.Or(args...)}
		if life < 0 {
			return usageError{errors.New("--expires-in must not be negative")}
		} else if life > 0 {
			request.ExpiresAt = time.Now().Add(life).UnixMilli()
		}
		key, err := c.AccessKeys().Create(ctx, request)
		if err != nil || m.asJSON {
			return t.one(key, err)
		}
		fmt.Fprintf(os.Stderr, "The secret of this key for %s is shown only now. Set the first two variables, or the third.\n", key.Username)
		fmt.Printf("RUNNEL_USER_ACCESS_KEY=%s\nRUNNEL_USER_SECRET_KEY=%s\nRUNNEL_TOKEN=%s\n", key.AccessKeyID, key.SecretAccessKey, key.Token)
		return nil
	})
	create.Args = cobra.MaximumNArgs(1)
	create.Flags().DurationVar(&life, "expires-in", 0, "how long the key holds, such as 720h; the default is for ever")
	return parentOf("keys", "Manage access keys, with which programs sign in",
		t.list("List your access keys or, as an admin, all"), t.show("ID", "Show an access key"), t.delete("ID", "Revoke an access key"), create)
}

func (m *iamCommands) kms() *cobra.Command {
	t := iamTable[client.NewKey, client.Key]{iamCommands: m, header: []string{"KEY", "VERSION", "IN USE", "WRAPS", "CREATED"}}
	t.rows = func(k client.Key) (rows [][]string) {
		for _, v := range k.Versions {
			rows = append(rows, []string{k.KeyID, strconv.Itoa(v.Version), yesOrNo(k.InUse && v.Version == len(k.Versions)), strconv.Itoa(v.Wraps), timeOf(v.CreatedAt)})
		}
		return rows
	}
	onKey := func(verb, short string, call func(*client.Client, context.Context, string) (client.Key, error)) *cobra.Command {
		return m.command(verb+" KEY", short, func(ctx context.Context, c *client.Client, args []string) error { return t.one(call(c, ctx, args[0])) })
	}
	return parentOf("kms", "Manage the keys for stored secrets",
		m.command("list", "List the keys", func(ctx context.Context, c *client.Client, _ []string) error { return t.all(c.Keys(ctx)) }),
		onKey("status", "Show a key's versions, and how many stored values each wraps", (*client.Client).Key),
		onKey("create", "Make a key", (*client.Client).CreateKey),
		onKey("rotate", "Give a key a new version, and wrap what it holds anew", (*client.Client).RotateKey),
		onKey("use", "Move all stored secrets to a key", (*client.Client).UseKey))
}
