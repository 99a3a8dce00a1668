package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

// previewBytes is how much of each record the table shows.
const previewBytes = 56

func rejectsCommand(h *hub, asJSON *bool) *cobra.Command {
	var raw, thenClear bool
	cmd := &cobra.Command{
		Use:   "rejects NAME",
		Short: "List a flow's rejected records",
		Long:  "List a flow's rejected records, oldest first. The table shows the start of each; --json and --raw give them whole.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if raw && *asJSON {
				return usageError{errors.New("pass --raw or --json, not both")}
			}
			if thenClear && !raw && !*asJSON {
				return usageError{errors.New("--clear removes the records for good, so it needs --raw or --json, which print them whole")}
			}
			opts, show := rejectsForm(raw, *asJSON)
			return h.connect(cmd.Context(), nil, func(c *client.Client) error {
				end, err := c.Rejects(cmd.Context(), args[0], opts, show)
				if err != nil || !thenClear {
					return err
				}
				cleared, err := c.ClearRejects(cmd.Context(), args[0], end)
				if err == nil {
					fmt.Fprintf(os.Stderr, "cleared %s\n", counted(cleared, "record"))
				}
				return err
			})
		},
	}
	cmd.ValidArgsFunction = h.flowNames()
	cmd.Flags().BoolVar(&raw, "raw", false, "print only the records, verbatim, each followed by a newline")
	cmd.Flags().BoolVar(&thenClear, "clear", false, "remove the records from the log once they are printed")
	return cmd
}

// rejectsForm returns what to ask for, and what prints it.
func rejectsForm(raw, asJSON bool) (client.RejectsOptions, func(io.Reader) error) {
	if !raw && !asJSON {
		return client.RejectsOptions{PayloadBytes: previewBytes + 1}, printRejects
	}
	return client.RejectsOptions{Raw: raw}, func(r io.Reader) error {
		_, err := io.Copy(os.Stdout, r)
		return err
	}
}

func printRejects(r io.Reader) error {
	out := bufio.NewWriter(os.Stdout)
	t := &table{out: out}
	err := t.add("TIME", "REASON", "SOURCE", "RECORD", "ERROR")
	for dec := json.NewDecoder(r); err == nil; {
		var reject client.Reject
		if err = dec.Decode(&reject); err != nil {
			break
		}
		record := string(reject.PayloadBase64)
		if reject.Payload != nil {
			record = *reject.Payload
		}
		if len(record) > previewBytes {
			record = record[:previewBytes] + "…"
		}
		err = t.add(timeOf(reject.Time), reject.Reason, reject.Source, strings.ToValidUTF8(record, "\uFFFD"), reject.Error)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, t.flush(), out.Flush())
}
